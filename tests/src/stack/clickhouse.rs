//! The real ClickHouse engine, behind a thin HTTP front of ours, since its library build has no listener.

use std::{fs, net::SocketAddr, process::Command, sync::OnceLock};

use anyhow::{Result, ensure};
use reqwest::blocking::Client;
use tempfile::TempDir;

use super::{install, network, pki::Pki, process::Daemon, scratch, shared::lazily};
use crate::{Dialect, PATIENCE, Replica, Row};

pub struct ClickHouse {
    pub address: SocketAddr,
    /// HTTPS, with a login.
    pub secured: SocketAddr,
    pub pki: Pki,
    http: Client,
    _server: (Daemon, TempDir),
}

impl ClickHouse {
    pub const USER: &str = "loader";
    pub const PASSWORD: &str = "house-s3cret";

    pub fn shared() -> Result<&'static Self> {
        static SHARED: OnceLock<Result<ClickHouse>> = OnceLock::new();
        lazily(&SHARED, || {
            let (dir, pki) = (scratch::dir("clickhouse")?, Pki::new()?);
            let (address, secured) = (network::free_address()?, network::free_address()?);
            fs::write(dir.path().join("server.pem"), format!("{}{}", pki.server.key, pki.server.certificate))?;
            let mut python = Command::new(install::python()?.join("bin/python"));
            python.env("PYTHONPATH", install::clickhouse()?).current_dir(&dir);
            python.arg(install::repository().join("tests/src/stack/clickhouse_front.py")).arg("data");
            python
                .args([address.ip().to_string(), address.port().to_string(), secured.port().to_string()])
                .arg("server.pem");
            let mut daemon = Daemon::spawn(python, &dir.path().join("log"))?;
            daemon.wait_ready(|| Ok(std::net::TcpStream::connect(address)?))?;
            let http = Client::builder().no_proxy().timeout(PATIENCE).build()?;
            Ok(Self { address, secured, pki, http, _server: (daemon, dir) })
        })
    }

    pub fn sql(&self, statement: &str) -> Result<Vec<Row>> {
        let answer = self.http.post(format!("http://{}", self.address)).body(statement.to_owned()).send()?;
        ensure!(answer.status().is_success(), "{statement}: {}", answer.text()?);
        answer.text()?.lines().map(|line| Ok(serde_json::from_str(line)?)).collect()
    }

    pub fn table(&self, database: &str, table: &str) -> ClickHouseTable<'_> {
        ClickHouseTable { server: self, name: format!("`{database}`.`{table}`") }
    }
}

pub struct ClickHouseTable<'a> {
    server: &'a ClickHouse,
    pub name: String,
}

impl Replica for ClickHouseTable<'_> {
    fn describe(&self) -> String {
        format!("ClickHouse table {}", self.name)
    }

    fn dialect(&self) -> Dialect {
        Dialect::Sql
    }

    fn rows(&self) -> Result<Vec<Row>> {
        self.server.sql(&format!("SELECT * FROM {} FINAL SETTINGS output_format_json_quote_decimals = 1", self.name))
    }
}
