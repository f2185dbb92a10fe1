//! Finds out what a port speaks, to explain why a request to it failed. It sends no login and no row.

use std::{fmt, time::Duration};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::timeout,
};

/// How long a server that speaks first is given, beyond the time that connecting took.
const FIRST_WORD: Duration = Duration::from_millis(300);
const PATIENCE: Duration = Duration::from_secs(3);
/// What nginx, Go, Apache and Tomcat answer, with HTTP 400, to plain HTTP on a port for TLS.
const WANTS_TLS: [&str; 4] =
    ["sent to HTTPS port", "HTTP request to an HTTPS server", "plain HTTP to an SSL-enabled", "port requires TLS"];
const CLICKHOUSE_NATIVE: &str = "is for clickhouse-client program";
const ELASTICSEARCH_TRANSPORT: &str = "This is not an HTTP port";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Protocol {
    Http,
    Tls,
    MySql,
    Redis,
    Ssh,
    ClickHouseNative,
    ElasticsearchTransport,
    /// It answers, and in none of these.
    Other,
}

impl fmt::Display for Protocol {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Http => "plain HTTP",
            Self::Tls => "TLS",
            Self::MySql => "the MySQL protocol",
            Self::Redis => "the Redis protocol",
            Self::Ssh => "SSH",
            Self::ClickHouseNative => "ClickHouse's native protocol",
            Self::ElasticsearchTransport => "the protocol between Elasticsearch's nodes",
            Self::Other => "another protocol",
        })
    }
}

/// `None` if the port is closed or says nothing.
pub async fn greeting(host: &str, port: u16) -> Option<Protocol> {
    let probe = async {
        match first_answer(host, port).await? {
            // A server for TLS may hang up on anything else without a word.
            silence if silence.is_empty() => shakes_hands(host, port).await.then_some(Protocol::Tls),
            answer => Some(recognise(&answer)),
        }
    };
    timeout(PATIENCE, probe).await.ok().flatten()
}

async fn connect(host: &str, port: u16) -> Option<TcpStream> {
    TcpStream::connect((host.trim_matches(['[', ']']), port)).await.ok()
}

async fn first_answer(host: &str, port: u16) -> Option<Vec<u8>> {
    let (mut socket, mut answer) = (connect(host, port).await?, Vec::with_capacity(2048));
    if timeout(FIRST_WORD, socket.read_buf(&mut answer)).await.is_err() {
        socket.write_all(b"GET / HTTP/1.0\r\n\r\n").await.ok()?;
        // A reset is as good as silence.
        let _ = socket.read_buf(&mut answer).await;
        // The body may follow the head.
        let _ = timeout(FIRST_WORD, socket.read_buf(&mut answer)).await;
    }
    Some(answer)
}

/// Whether the answer to a TLS hello is TLS, even if it is a refusal.
async fn shakes_hands(host: &str, port: u16) -> bool {
    let exchange = async {
        let (mut socket, mut answer) = (connect(host, port).await?, [0; 2]);
        socket.write_all(&client_hello(host)?).await.ok()?;
        socket.read_exact(&mut answer).await.ok()?;
        Some(recognise(&answer))
    };
    exchange.await == Some(Protocol::Tls)
}

fn client_hello(host: &str) -> Option<Vec<u8>> {
    use openssl::ssl::{Ssl, SslContext, SslMethod, SslStream};
    let mut session = Ssl::new(&SslContext::builder(SslMethod::tls_client()).ok()?.build()).ok()?;
    session.set_hostname(host).ok()?;
    // The handshake ends for want of an answer, once the hello is written.
    let mut stream = SslStream::new(session, std::io::Cursor::new(Vec::new())).ok()?;
    stream.connect().err()?;
    Some(stream.get_ref().get_ref().clone())
}

fn recognise(answer: &[u8]) -> Protocol {
    match answer {
        // An alert or a handshake, and the major version.
        [0x15 | 0x16, 3, ..] => Protocol::Tls,
        // A length, the sequence number 0, and the protocol's version or an error.
        [_, _, 0, 0, 10 | 0xff, ..] => Protocol::MySql,
        _ if answer.starts_with(b"SSH-") => Protocol::Ssh,
        _ if [&b"-ERR"[..], b"-NOAUTH", b"-DENIED"].iter().any(|start| answer.starts_with(start)) => Protocol::Redis,
        _ => named_in(answer).unwrap_or(if answer.starts_with(b"HTTP/") { Protocol::Http } else { Protocol::Other }),
    }
}

/// The protocol that a server says it speaks, in its answer to HTTP.
pub(super) fn named_in(answer: &[u8]) -> Option<Protocol> {
    let others =
        [(CLICKHOUSE_NATIVE, Protocol::ClickHouseNative), (ELASTICSEARCH_TRANSPORT, Protocol::ElasticsearchTransport)];
    let mut signs = WANTS_TLS.into_iter().map(|sign| (sign, Protocol::Tls)).chain(others);
    signs.find(|(sign, _)| memchr::memmem::find(answer, sign.as_bytes()).is_some()).map(|(_, protocol)| protocol)
}
