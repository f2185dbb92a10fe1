//! The packets of MySQL's text protocol, as a server reads and writes them.

use std::io;

use mysql_common::{constants::ColumnType, io::BufMutExt};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::{
    sql::{Answer, Field},
    value::Type,
};

const MOST_BYTES: usize = 0xff_ffff;
pub const UTF8: u8 = 33;
const END: [u8; 5] = [0xfe, 0, 0, 0, 0];

pub trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}

pub struct Channel {
    pub socket: Box<dyn Socket>,
    /// The number of the next packet.
    pub sequence: u8,
}

impl Channel {
    pub async fn read(&mut self) -> io::Result<Vec<u8>> {
        let mut packet = Vec::new();
        loop {
            let header = self.socket.read_u32_le().await?;
            let (start, length) = (packet.len(), header as usize & MOST_BYTES);
            self.sequence = ((header >> 24) as u8).wrapping_add(1);
            packet.resize(start + length, 0);
            self.socket.read_exact(&mut packet[start..]).await?;
            if length < MOST_BYTES {
                return Ok(packet);
            }
        }
    }

    pub async fn write(&mut self, packets: Vec<Vec<u8>>) -> io::Result<()> {
        let mut bytes = Vec::new();
        for packet in packets {
            let closing = packet.len().is_multiple_of(MOST_BYTES).then_some(&[][..]);
            for chunk in packet.chunks(MOST_BYTES).chain(closing) {
                bytes.extend((chunk.len() as u32 | u32::from(self.sequence) << 24).to_le_bytes());
                bytes.extend(chunk);
                self.sequence = self.sequence.wrapping_add(1);
            }
        }
        self.socket.write_all(&bytes).await?;
        self.socket.flush().await
    }
}

pub fn error(code: u16, sql_state: &str, message: &str) -> Vec<Vec<u8>> {
    vec![[&[0xff][..], &code.to_le_bytes(), b"#", sql_state.as_bytes(), message.as_bytes()].concat()]
}

pub fn answer(answer: &Answer) -> Vec<Vec<u8>> {
    let Answer::Rows { fields, rows } = answer else { return vec![vec![0; 7]] };
    let mut count = Vec::new();
    count.put_lenenc_int(fields.len() as u64);
    let head = [count].into_iter().chain(fields.iter().map(definition)).chain([END.into()]);
    head.chain(rows.iter().map(|cells| row(cells))).chain([END.into()]).collect()
}

fn row(cells: &[Option<String>]) -> Vec<u8> {
    let mut packet = Vec::new();
    for cell in cells {
        match cell {
            Some(text) => packet.put_lenenc_str(text.as_bytes()),
            None => packet.push(0xfb),
        }
    }
    packet
}

fn definition(Field { name, data_type }: &Field) -> Vec<u8> {
    let column_type = match data_type {
        Type::Boolean | Type::Integer(8) => ColumnType::MYSQL_TYPE_TINY,
        Type::Integer(16) => ColumnType::MYSQL_TYPE_SHORT,
        Type::Integer(32) => ColumnType::MYSQL_TYPE_LONG,
        Type::Integer(64) => ColumnType::MYSQL_TYPE_LONGLONG,
        Type::Float => ColumnType::MYSQL_TYPE_FLOAT,
        Type::Double => ColumnType::MYSQL_TYPE_DOUBLE,
        Type::Decimal { .. } => ColumnType::MYSQL_TYPE_NEWDECIMAL,
        Type::Date => ColumnType::MYSQL_TYPE_DATE,
        Type::DateTime(_) => ColumnType::MYSQL_TYPE_DATETIME,
        _ => ColumnType::MYSQL_TYPE_STRING,
    };
    let mut packet = Vec::new();
    ["def", "", "", "", name, name].iter().for_each(|text| packet.put_lenenc_str(text.as_bytes()));
    // The length of the rest, and then the character set, width, type, flags, decimals and a filler.
    packet.extend([12, UTF8, 0, 255, 0, 0, 0, column_type as u8, 0, 0, 0, 0, 0]);
    packet
}
