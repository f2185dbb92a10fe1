//! Serves a router over HTTP or HTTPS.

use std::{io, net::SocketAddr};

use anyhow::Result;
use axum::{
    Router,
    body::{Body, Bytes},
    extract::DefaultBodyLimit,
    http::HeaderMap,
    response::{IntoResponse, Response},
    serve::Listener,
};
use tokio::{
    net::{TcpListener, TcpStream},
    task::AbortHandle,
};
use tokio_native_tls::{TlsAcceptor, TlsStream, native_tls};

use crate::{Pki, background, stack::network};

pub fn acceptor(Pki { server, .. }: &Pki) -> Result<TlsAcceptor> {
    let identity = native_tls::Identity::from_pkcs8(server.certificate.as_bytes(), server.key.as_bytes())?;
    Ok(native_tls::TlsAcceptor::new(identity)?.into())
}

pub fn spawn(address: SocketAddr, tls: Option<TlsAcceptor>, routes: Router) -> Result<AbortHandle> {
    let tcp = background().block_on(TcpListener::bind(address))?;
    let routes = routes.layer(DefaultBodyLimit::disable());
    let server = match tls {
        Some(acceptor) => background().spawn(async { axum::serve(TlsListener { tcp, acceptor }, routes).await }),
        None => background().spawn(async { axum::serve(network::without_delay(tcp), routes).await }),
    };
    Ok(server.abort_handle())
}

struct TlsListener {
    tcp: TcpListener,
    acceptor: TlsAcceptor,
}

impl Listener for TlsListener {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            let (stream, peer) = Listener::accept(&mut self.tcp).await;
            if let Ok(stream) = self.acceptor.accept(stream).await {
                return (stream, peer);
            }
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.tcp.local_addr()
    }
}

/// A header's text, which for column names may be any UTF-8.
pub fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    str::from_utf8(headers.get(name)?.as_bytes()).ok()
}

pub fn broken_connection() -> Response {
    Body::from_stream(futures::stream::iter([Err::<Bytes, _>(io::Error::other("injected"))])).into_response()
}
