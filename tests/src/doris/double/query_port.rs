//! A frontend's MySQL port. The login follows `MysqlProto.java` and `MysqlHandshakePacket.java`, and the capabilities are
//! those of `MysqlCapability.java`. Only the text protocol is modelled.

use std::{io, net::SocketAddr, sync::Arc};

use anyhow::Result;
use mysql_common::{
    constants::CapabilityFlags as Can, io::ParseBuf, packets::HandshakeResponse, scramble::scramble_native,
};
use tokio::{
    net::{TcpListener, TcpStream},
    task::{AbortHandle, JoinSet},
};
use tokio_native_tls::TlsAcceptor;

use super::{
    State,
    accounts::CLIENT_HOST,
    frontends::Entrance,
    packets::{self, Channel, UTF8},
    sql::{Answer, Session},
    statements,
};
use crate::background;

const QUIT: u8 = 0x01;
const QUERY: u8 = 0x03;
const PING: u8 = 0x0e;
const RESET_CONNECTION: u8 = 0x1f;
const TLS_REQUEST_BYTES: usize = 32;

pub fn spawn(
    address: SocketAddr,
    tls: Option<TlsAcceptor>,
    state: Arc<State>,
    entrance: Entrance,
) -> Result<AbortHandle> {
    let listener = background().block_on(TcpListener::bind(address))?;
    let accept = async move {
        let mut connections = JoinSet::new();
        while let Ok((socket, _)) = listener.accept().await {
            while connections.try_join_next().is_some() {}
            let Some(frontend) = state.frontends.pick(&entrance) else { continue };
            let (state, tls) = (state.clone(), tls.clone());
            connections.spawn(async move {
                tokio::select! {
                    biased;
                    () = state.frontends.next_cut(frontend) => {}
                    _ = converse(socket, tls, &state, frontend) => {}
                }
            });
        }
    };
    Ok(background().spawn(accept).abort_handle())
}

async fn converse(socket: TcpStream, tls: Option<TlsAcceptor>, state: &Arc<State>, frontend: usize) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let mut channel = Channel { socket: Box::new(socket), sequence: 0 };
    let nonce: [u8; 20] = std::array::from_fn(|_| fastrand::alphanumeric() as u8);
    channel.write(vec![greeting(&nonce, tls.is_some())]).await?;
    let mut packet = channel.read().await?;
    if let Some(tls) = tls.filter(|_| packet.len() == TLS_REQUEST_BYTES) {
        channel.socket = Box::new(tls.accept(channel.socket).await.map_err(io::Error::other)?);
        packet = channel.read().await?;
    }
    let session = match log_in(state, frontend, &nonce, &ParseBuf(&packet).parse(())?) {
        Ok(session) => session,
        Err(refusal) => return channel.write(refusal).await,
    };
    channel.write(packets::answer(&Answer::Done)).await?;

    loop {
        let reply = match channel.read().await?.split_first() {
            None | Some((&QUIT, _)) => return Ok(()),
            Some((&(PING | RESET_CONNECTION), _)) => packets::answer(&Answer::Done),
            Some((&QUERY, text)) => match statements::run(state, &session, &String::from_utf8_lossy(text)).await {
                Some(Ok(answer)) => packets::answer(&answer),
                // Which errors have a code of their own differs between releases, so a client can count on none.
                Some(Err(refusal)) => packets::error(1105, "HY000", &refusal),
                None => return Ok(()),
            },
            Some(_) => packets::error(1047, "08S01", "Unknown command"),
        };
        channel.write(reply).await?;
    }
}

fn greeting(nonce: &[u8; 20], offers_tls: bool) -> Vec<u8> {
    let mut can = Can::CLIENT_PROTOCOL_41
        | Can::CLIENT_CONNECT_WITH_DB
        | Can::CLIENT_SECURE_CONNECTION
        | Can::CLIENT_PLUGIN_AUTH
        | Can::CLIENT_LOCAL_FILES
        | Can::CLIENT_LONG_FLAG;
    can.set(Can::CLIENT_SSL, offers_tls);
    let (can, connection_id) = (can.bits().to_le_bytes(), fastrand::u32(..).to_le_bytes());
    let parts: [&[u8]; 11] = [
        b"\x0a5.7.99\0",
        &connection_id,
        &nonce[..8],
        &[0],
        &can[..2],
        &[UTF8, 0, 0],
        &can[2..],
        &[nonce.len() as u8 + 1],
        &[0; 10],
        &nonce[8..],
        b"\0mysql_native_password\0",
    ];
    parts.concat()
}

/// An error is the packet that refuses the client.
fn log_in(state: &State, frontend: usize, nonce: &[u8], login: &HandshakeResponse) -> Result<Session, Vec<Vec<u8>>> {
    let knows = |password: &str| {
        scramble_native(nonce, password.as_bytes()).map_or_else(Vec::new, Vec::from) == login.scramble_buf()
    };
    let account = state.catalog().accounts.log_in(&String::from_utf8_lossy(login.user()), CLIENT_HOST, knows);
    let account = account.map_err(|refusal| packets::error(1045, "28000", &refusal))?;
    let database = String::from_utf8_lossy(login.db_name().unwrap_or_default());
    Session::open(state, frontend, account.identity, &database)
        .map_err(|refusal| packets::error(1049, "42000", &refusal))
}
