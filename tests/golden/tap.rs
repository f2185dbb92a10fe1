//! Stands between a loader and its store, and keeps the requests that change the store.

use std::{
    io::{self, BufRead, BufReader, Write},
    net::{Shutdown, SocketAddr, TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
};

use anyhow::{Result, ensure};
use syncline_tests::{PATIENCE, stack::network};

use crate::requests;

type Log = Arc<Mutex<Vec<Vec<u8>>>>;

pub struct Tap {
    store: SocketAddr,
    /// Where Stream Loads go, for Doris.
    backend: Option<SocketAddr>,
    log: Log,
}

impl Tap {
    pub fn new(store: SocketAddr, backend: Option<SocketAddr>) -> Self {
        Self { store, backend, log: Log::default() }
    }

    /// Gives an address that leads to `server`.
    pub fn listen(&self, server: SocketAddr) -> Result<SocketAddr> {
        let (listener, log) = (TcpListener::bind(network::free_address()?)?, self.log.clone());
        let address = listener.local_addr()?;
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let log = log.clone();
                thread::spawn(move || relay(&client, server, &log));
            }
        });
        Ok(address)
    }

    pub fn requests(&self) -> Vec<Vec<u8>> {
        self.log.lock().expect("no holder panics").clone()
    }

    /// Sends a request straight to the store, and waits for the answer.
    pub fn replay(&self, request: &[u8]) -> Result<()> {
        let server = self.backend.filter(|_| requests::mentions(request, "/_stream_load ")).unwrap_or(self.store);
        let mut server = TcpStream::connect(server)?;
        server.set_read_timeout(Some(PATIENCE))?;
        server.write_all(request)?;
        let mut answer = BufReader::new(server);
        if answer.fill_buf()?.starts_with(b"HTTP/1.1 100") {
            answer.skip_until(b'\n').and_then(|_| answer.skip_until(b'\n'))?;
        }
        ensure!(!answer.fill_buf()?.is_empty(), "no answer came to {}", request.escape_ascii());
        Ok(())
    }
}

fn relay(client: &TcpStream, server: SocketAddr, log: &Log) -> Result<()> {
    let mut server = TcpStream::connect(server)?;
    [client, &server].iter().try_for_each(|socket| socket.set_nodelay(true))?;
    let (mut answers, mut to_client) = (server.try_clone()?, client.try_clone()?);
    thread::spawn(move || io::copy(&mut answers, &mut to_client).and_then(|_| to_client.shutdown(Shutdown::Both)));
    let mut input = BufReader::with_capacity(1 << 16, client);
    loop {
        let request = requests::read(&mut input)?;
        if request.is_empty() {
            return Ok(server.shutdown(Shutdown::Both)?);
        }
        if requests::changes_the_store(&request) {
            log.lock().expect("no holder panics").push(request.clone());
        }
        server.write_all(&request)?;
    }
}
