//! How to write one table layout's rows as JSON, worked out once so that a row costs no lookup.

use std::sync::OnceLock;

use super::{
    Field, JsonNode, Malformed, MappedColumn, Storage, TableMap, decimal, is_unsigned, json_diff, little_endian,
    signed, temporal,
};
use crate::{
    model::{Column, ColumnKind, Definition, Encoding, Origin, SessionSettings},
    mysql::{
        charset::Charset,
        dialect::{JsonStyle, MapStyle},
    },
    record::render::{self, RowFormat},
};

/// The row's value can't be had from the binlog, so it must be read from the table.
#[derive(Debug)]
pub struct NotInBinlog;

impl From<Malformed> for NotInBinlog {
    fn from(_: Malformed) -> Self {
        Self
    }
}

pub struct RowPlan {
    layout: RowFormat,
    columns: Vec<Decoder>,
    /// What the table's virtual columns depend on, once the catalog has been asked.
    pub dependence: OnceLock<SessionSettings>,
}

struct Decoder {
    storage: Storage,
    unsigned: bool,
    json: JsonStyle,
    /// Added to each float: 0 takes the sign off a zero, and -0 changes nothing.
    zero: f32,
    /// `None` for bytes that are not text.
    charset: Option<Charset>,
    /// For ENUM and SET. `None` for a label that the catalog may have garbled.
    labels: Vec<Option<String>>,
}

impl RowPlan {
    /// For a definition that [fits](TableMap::fits) the map, with one of `charsets` for each column.
    pub fn new(origin: &Origin, map: &TableMap, definition: &Definition, charsets: Vec<Charset>) -> Self {
        let columns = map.columns_of(definition).into_iter().zip(definition.columns()).zip(charsets);
        let columns =
            columns.map(|((mapped, known), charset)| Decoder::new(mapped, known, charset, map.style)).collect();
        Self { layout: RowFormat::new(origin, &definition.schema), columns, dependence: OnceLock::new() }
    }

    /// Appends the key of `image`. A minimal image of an update leaves out what is the same as in `earlier`.
    pub fn key(&self, out: &mut Vec<u8>, image: &[Field<'_>], earlier: &[Field<'_>]) -> Result<(), NotInBinlog> {
        self.layout.key(out, |out, column| match image[column] {
            Field::Absent => self.columns[column].write(out, *earlier.get(column).ok_or(NotInBinlog)?, None),
            field => self.columns[column].write(out, field, None),
        })
    }

    pub fn value(&self, out: &mut Vec<u8>, column: usize, field: Field<'_>) -> Result<(), NotInBinlog> {
        self.columns[column].write(out, field, None)
    }

    /// Appends the row in `image`, whose JSON edits apply to `earlier`.
    pub fn row(&self, out: &mut Vec<u8>, image: &[Field<'_>], earlier: &[Field<'_>]) -> Result<(), NotInBinlog> {
        self.layout.row(out, |out, column| self.columns[column].write(out, image[column], earlier.get(column)))
    }
}

impl Decoder {
    fn new(mapped: &MappedColumn, (column, encoding): (&Column, &Encoding), charset: Charset, style: MapStyle) -> Self {
        let labels = match (&mapped.labels, &column.kind) {
            (Some(logged), _) => logged.iter().map(|label| Some(charset.decode(label).into_owned())).collect(),
            (None, ColumnKind::Enum { labels } | ColumnKind::Set { labels }) => {
                let wide = ["utf8mb4", "utf16", "utf16le", "utf32", "gb18030", "binary"];
                let may_garble = encoding.charset.as_deref().is_some_and(|name| wide.contains(&name));
                labels.iter().map(|label| (!(may_garble && label.contains('?'))).then(|| label.clone())).collect()
            }
            _ => Vec::new(),
        };
        let charset = encoding.charset.is_some().then_some(charset);
        let zero = if style.zeros_lack_signs { 0.0 } else { -0.0 };
        Self { storage: mapped.storage, unsigned: is_unsigned(column), json: style.json, zero, charset, labels }
    }

    #[inline]
    fn write(&self, out: &mut Vec<u8>, field: Field<'_>, earlier: Option<&Field<'_>>) -> Result<(), NotInBinlog> {
        match (field, earlier) {
            (Field::Value(stored), _) => self.write_value(out, stored)?,
            (Field::Null, _) => render::null(out),
            (Field::JsonDiff(edits), Some(Field::Value(stored))) => write_json(out, stored, edits, self.json)?,
            (Field::JsonDiff(_) | Field::Absent, _) => return Err(NotInBinlog),
        }
        Ok(())
    }

    fn write_value(&self, out: &mut Vec<u8>, stored: &[u8]) -> Result<(), NotInBinlog> {
        match self.storage {
            Storage::Integer { .. } if self.unsigned => render::integer(out, little_endian(stored)),
            Storage::Integer { .. } => render::integer(out, signed(stored)),
            Storage::Float => render::float(out, f32::from_bits(little_endian(stored) as u32) + self.zero),
            Storage::Double => render::float(out, f64::from_bits(little_endian(stored)) + f64::from(self.zero)),
            Storage::Decimal { precision, scale } => {
                out.push(b'"');
                decimal::write(out, stored, precision, scale)?;
                out.push(b'"');
            }
            Storage::Year => {
                render::integer(out, Some(little_endian(stored)).filter(|year| *year > 0).map_or(0, |year| year + 1900))
            }
            Storage::Bit { .. } => render::bits(out, stored),
            Storage::Date => render::date(out, temporal::date(stored)),
            Storage::DateTime { digits } => {
                let (date, clock) = temporal::date_time(stored);
                render::date_time(out, date, clock, digits, false);
            }
            Storage::Timestamp { digits } => {
                let (date, clock) = temporal::timestamp(stored);
                render::date_time(out, date, clock, digits, true);
            }
            Storage::Time { digits } => {
                let (is_negative, clock) = temporal::time(stored);
                render::time(out, is_negative, clock, digits);
            }
            Storage::OldDateTime => {
                let (date, clock) = temporal::old_date_time(stored);
                render::date_time(out, date, clock, 0, false);
            }
            Storage::OldTimestamp => {
                let (date, clock) = temporal::timestamp(&(little_endian(stored) as u32).to_be_bytes());
                render::date_time(out, date, clock, 0, true);
            }
            Storage::OldTime => {
                render::time(out, signed(stored) < 0, temporal::old_clock(signed(stored).unsigned_abs()), 0)
            }
            Storage::Compressed { .. } => return Err(NotInBinlog),
            Storage::Enum { .. } => match little_endian(stored) as usize {
                0 => render::text(out, ""),
                ordinal => render::text(out, self.label(ordinal - 1)?),
            },
            Storage::Set { .. } => {
                let (members, mut text) = (little_endian(stored), String::new());
                for index in (0..64).filter(|index| members >> index & 1 == 1) {
                    // Like MySQL, no comma after a leading empty label.
                    text.extend([if text.is_empty() { "" } else { "," }, self.label(index)?]);
                }
                render::text(out, &text);
            }
            Storage::Chars { .. } | Storage::Blob { .. } => match (&self.charset, self.storage) {
                (Some(charset), _) => render::text(out, &charset.decode(stored)),
                // The binlog leaves out BINARY's trailing zeros.
                (None, Storage::Chars { max_bytes, padded: true }) if stored.len() < max_bytes.into() => {
                    render::binary(out, &[stored, &vec![0; usize::from(max_bytes) - stored.len()]].concat());
                }
                (None, _) => render::binary(out, stored),
            },
            Storage::Json { .. } => write_json(out, stored, &[], self.json)?,
            Storage::Geometry { .. } => render::geometry(out, stored),
            Storage::Vector { .. } => render::vector(out, stored),
        }
        Ok(())
    }

    fn label(&self, index: usize) -> Result<&str, NotInBinlog> {
        self.labels.get(index).and_then(Option::as_deref).ok_or(NotInBinlog)
    }
}

fn write_json(out: &mut Vec<u8>, stored: &[u8], edits: &[u8], style: JsonStyle) -> Result<(), Malformed> {
    let mut document = JsonNode::document(stored);
    json_diff::apply(&mut document, edits)?;
    render::text(out, &Charset::Utf8.decode(&document.into_text(stored.len() + edits.len(), style)?));
    Ok(())
}
