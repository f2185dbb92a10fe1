//! Against listeners on loopback that answer with fixed bytes.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpSocket},
};

use super::*;
use crate::sink::fixtures::config;

const OK: &[u8] = b"HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n";
const AWAY: &[u8] = b"HTTP/1.1 503 Service Unavailable\r\nconnection: close\r\n\r\n";

/// Gives its address, and how many POSTs it has read.
async fn listen(speaks_first: bool, answer: fn(&[u8]) -> &'static [u8]) -> (String, Arc<AtomicUsize>) {
    let (listener, posts) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::new(AtomicUsize::new(0)));
    let found = (listener.local_addr().unwrap().to_string(), posts.clone());
    tokio::spawn(async move {
        while let Ok((mut socket, _)) = listener.accept().await {
            let mut request = Vec::with_capacity(8192);
            if !speaks_first {
                let _ = socket.read_buf(&mut request).await;
            }
            posts.fetch_add(usize::from(request.starts_with(b"POST")), Ordering::Relaxed);
            let _ = (socket.write_all(answer(&request)).await, socket.shutdown().await);
            let _ = socket.read_to_end(&mut request).await;
        }
    });
    found
}

/// Its port is taken, and refuses connections.
fn closed() -> (String, TcpSocket) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    (socket.local_addr().unwrap().to_string(), socket)
}

fn http(scheme: &str, addresses: &[&str]) -> Http {
    let (config, urls) = (config(), Vec::from_iter(addresses.iter().map(|address| format!("{scheme}://{address}"))));
    let http = Http::new(&config, &config.pipeline.spec.sinks[0], "Doris", &urls[0], &Tls::default()).unwrap();
    http.usual_port(8030).with_fallbacks(&urls[1..]).unwrap()
}

async fn send(http: &Http, method: Method) -> Result<u16, Problem> {
    Ok(http.send(http.request(method, http.url(&["x"]))).await?.status.as_u16())
}

#[tokio::test]
async fn a_request_that_can_not_connect_goes_to_the_next_address_and_stays_there() {
    let ((down, _held), (up, posts)) = (closed(), listen(false, |_| OK).await);
    let http = http("http", &[&down, &up]);
    assert_eq!(send(&http, Method::POST).await, Ok(200));
    assert_eq!((http.address(), posts.load(Ordering::Relaxed)), (format!("http://{up}"), 1));
    let problems = http.check_addresses().await;
    assert!(matches!(&problems[..], [problem] if problem.message.contains(&down)), "{problems:?}");
}

#[tokio::test]
async fn a_request_that_may_have_taken_effect_is_not_repeated() {
    for fails in [(|_| AWAY) as fn(&[u8]) -> &'static [u8], |_| b""] {
        let ((failing, _), (up, posts)) = (listen(false, fails).await, listen(false, |_| OK).await);
        assert_eq!(send(&http("http", &[&failing, &up]), Method::GET).await, Ok(200));
        let http = http("http", &[&failing, &up]);
        assert_ne!(send(&http, Method::POST).await, Ok(200));
        assert_eq!(posts.load(Ordering::Relaxed), 0);
        assert_eq!(send(&http, Method::POST).await, Ok(200));
    }
}

#[tokio::test]
async fn an_outage_of_every_address_is_one_problem_that_names_each() {
    let ((first, _held), (second, _also_held)) = (closed(), closed());
    let http = http("http", &[&first, &second]);
    let problem = send(&http, Method::POST).await.unwrap_err();
    assert!(problem.message.contains(&first) && problem.message.contains(&second), "{problem}");
    http.endpoints.failed(http.endpoints.current());
    assert_eq!(send(&http, Method::POST).await, Err(problem));
}

#[tokio::test]
async fn a_wrong_scheme_or_port_is_named() {
    type Case = (&'static str, bool, fn(&[u8]) -> &'static [u8], &'static str);
    const MYSQL: &[u8] = b"\x4a\0\0\0\x0a8.4.2\0";
    let cases: [Case; 8] = [
        ("https", false, |_| OK, "speaks plain HTTP, not TLS. Write http://"),
        ("http", false, |_| b"\x15\x03\x03\0\x02\x02\x50", "speaks TLS, not plain HTTP. Write https://"),
        ("http", false, |hello| if hello.starts_with(b"\x16") { b"\x16\x03\x03" } else { b"" }, "speaks TLS"),
        ("http", false, |_| b"HTTP/1.0 400 Bad\r\n\r\nThe plain HTTP request was sent to HTTPS port", "speaks TLS"),
        ("http", true, |_| MYSQL, "MySQL protocol, not HTTP. Give the sink's url the HTTP port, which is usually 8030"),
        ("https", true, |_| MYSQL, "speaks the MySQL protocol"),
        ("http", false, |_| b"HTTP/1.0 400 Bad\r\n\r\nPort 9000 is for clickhouse-client program", "native protocol"),
        ("http", false, |_| b"\0\x01\x02\x03\x04\x05", "speaks another protocol, not HTTP"),
    ];
    let checks = cases.map(async |(scheme, speaks_first, answer, expected)| {
        let (address, _) = listen(speaks_first, answer).await;
        let problem = send(&http(scheme, &[&address]), Method::POST).await.unwrap_err();
        assert!(problem.stalled && problem.message.contains(expected), "{expected}: {problem}");
    });
    futures::future::join_all(checks).await;
}

#[tokio::test]
async fn an_error_that_quotes_a_row_is_not_taken_for_a_wrong_port() {
    let quotes = |request: &[u8]| -> &'static [u8] {
        if request.starts_with(b"POST") { b"HTTP/1.0 400 Bad\r\n\r\nCannot parse 'sent to HTTPS port'" } else { OK }
    };
    let (address, _) = listen(false, quotes).await;
    assert_eq!(send(&http("http", &[&address]), Method::POST).await, Ok(400));
}
