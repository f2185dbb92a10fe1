//! The real ClickHouse engine, behind a thin HTTP front of ours, since its library build has no listener.

use std::{
    fs,
    net::{SocketAddr, TcpStream},
    path::{Path, PathBuf},
    process::Command,
    sync::OnceLock,
};

use anyhow::{Context, Result, ensure};
use reqwest::blocking::Client;
use tempfile::TempDir;

use super::{
    install, network,
    pki::Pki,
    process::{Daemon, output},
    scratch,
    shared::lazily,
};
use crate::{Dialect, PATIENCE, Replica, Row};

/// Each with the packages of ClickHouse's makers that hold its engine. The older packages need `pyarrow` to load.
const OLDER_VERSIONS: [(&str, &[&str]); 3] = [
    ("24.8", &["chdb==3.3.0", "pyarrow==27.0.0"]),
    ("25.8", &["chdb==3.7.2", "pyarrow==27.0.0"]),
    ("26.7", &["chdb-core==26.7.3"]),
];

#[derive(Default)]
pub struct ClickHouseOptions {
    /// One of `OLDER_VERSIONS`. The default is the newest.
    pub version: Option<&'static str>,
    /// What follows `GRANT`, for the only user. The default is everything.
    pub grant: Option<String>,
    /// A setting that the user may not change.
    pub fixed_setting: Option<&'static str>,
}

pub struct ClickHouse {
    pub address: SocketAddr,
    /// HTTPS, with a login.
    pub secured: SocketAddr,
    pub pki: Pki,
    _server: (Daemon, TempDir),
}

fn install_older(version: &str) -> Result<PathBuf> {
    let (_, packages) = OLDER_VERSIONS.iter().find(|(known, _)| *known == version).context("no such ClickHouse")?;
    install::once(&format!("chdb-of-{version}"), |dir| {
        let mut pip = Command::new(install::python()?.join("bin/python"));
        output(pip.args(["-m", "pip", "install", "--quiet", "--no-deps", "--target"]).arg(dir).args(*packages))
            .map(drop)
    })
}

/// Starts one of the scripts beside this file, and waits until it listens.
fn start_script(name: &str, dir: &Path, address: SocketAddr, prepare: impl FnOnce(&mut Command)) -> Result<Daemon> {
    let mut python = Command::new(install::python()?.join("bin/python"));
    python.env("AWS_EC2_METADATA_DISABLED", "true").env("PYTHONDONTWRITEBYTECODE", "1").current_dir(dir);
    prepare(python.arg(install::repository().join("tests/src/stack").join(name)));
    let mut daemon = Daemon::spawn(python, &dir.join("log"))?;
    daemon.wait_ready(|| Ok(TcpStream::connect(address)?))?;
    Ok(daemon)
}

fn configuration(ClickHouseOptions { grant, fixed_setting, .. }: &ClickHouseOptions, address: SocketAddr) -> String {
    let grants =
        grant.as_ref().map(|grant| format!("<grants><query>GRANT {grant}</query></grants>")).unwrap_or_default();
    let fixed = fixed_setting.map(|name| format!("<{name}><readonly/></{name}>")).unwrap_or_default();
    // The cluster is only there to be listed.
    format!(
        "<clickhouse><send_crash_reports><enabled>false</enabled></send_crash_reports>
         <users_config>config.xml</users_config>
         <profiles><default><constraints>{fixed}</constraints></default></profiles>
         <users><default><password/><profile>default</profile>{grants}</default></users>
         <macros><shard>1</shard><replica>{port}</replica></macros>
         <remote_servers><main><shard><replica><host>{host}</host><port>{port}</port></replica></shard></main></remote_servers>
         </clickhouse>",
        host = address.ip(),
        port = address.port(),
    )
}

fn sql_at(address: SocketAddr, statement: &str) -> Result<Vec<Row>> {
    static HTTP: OnceLock<Result<Client>> = OnceLock::new();
    let http = lazily(&HTTP, || Ok(Client::builder().no_proxy().timeout(PATIENCE).build()?))?;
    let url = format!("http://{address}/?output_format_json_quote_64bit_integers=0");
    let answer = http.post(url).body(statement.to_owned()).send()?;
    ensure!(answer.status().is_success(), "{statement}: {}", answer.text()?);
    answer.text()?.lines().map(|line| Ok(serde_json::from_str(line)?)).collect()
}

impl ClickHouse {
    pub const USER: &str = "loader";
    pub const PASSWORD: &str = "house-s3cret";

    pub fn shared() -> Result<&'static Self> {
        static SHARED: OnceLock<Result<ClickHouse>> = OnceLock::new();
        lazily(&SHARED, || Self::start(&ClickHouseOptions::default()))
    }

    pub fn of_version(version: &'static str) -> Result<Self> {
        Self::start(&ClickHouseOptions { version: Some(version), ..Default::default() })
    }

    pub fn install_older_versions() -> Result<()> {
        OLDER_VERSIONS.iter().try_for_each(|(version, _)| install_older(version).map(drop))
    }

    pub fn start(options: &ClickHouseOptions) -> Result<Self> {
        let (dir, pki) = (scratch::dir("clickhouse")?, Pki::new()?);
        let (address, secured) = (network::free_address()?, network::free_address()?);
        fs::write(dir.path().join("server.pem"), format!("{}{}", pki.server.key, pki.server.certificate))?;
        fs::write(dir.path().join("config.xml"), configuration(options, address))?;
        let engine = options.version.map_or_else(install::clickhouse, install_older)?;
        let daemon = start_script("clickhouse_front.py", dir.path(), address, |python| {
            python.env("PYTHONPATH", engine).arg("data?config-file=config.xml").arg(address.ip().to_string());
            python.args([address, secured].map(|address| address.port().to_string())).arg("server.pem");
        })?;
        Ok(Self { address, secured, pki, _server: (daemon, dir) })
    }

    pub fn sql(&self, statement: &str) -> Result<Vec<Row>> {
        sql_at(self.address, statement)
    }

    pub fn table(&self, database: &str, table: &str) -> ClickHouseTable<'_> {
        ClickHouseTable { server: self, name: format!("`{database}`.`{table}`") }
    }
}

/// Three engines, and a double of the replication among them. They form the cluster `main`.
pub struct ClickHouseCluster {
    /// It gives each request to the next replica.
    pub balancer: SocketAddr,
    pub replicas: Vec<SocketAddr>,
    /// What each replica has stored.
    pub engines: Vec<ClickHouse>,
    _double: (Daemon, TempDir),
}

impl ClickHouseCluster {
    pub fn start() -> Result<Self> {
        let (dir, balancer) = (scratch::dir("clickhouse")?, network::free_address()?);
        let engines = (0..3).map(|_| ClickHouse::start(&ClickHouseOptions::default())).collect::<Result<Vec<_>>>()?;
        let replicas = engines.iter().map(|_| network::free_address()).collect::<Result<Vec<_>>>()?;
        let pairs = replicas.iter().zip(&engines).flat_map(|(replica, engine)| [replica, &engine.address]);
        let ports = [&balancer].into_iter().chain(pairs).map(|address| address.port().to_string());
        let daemon = start_script("clickhouse_cluster.py", dir.path(), balancer, |python| {
            python.arg(balancer.ip().to_string()).args(ports);
        })?;
        Ok(Self { balancer, replicas, engines, _double: (daemon, dir) })
    }

    /// A replica that is not active has lost Keeper: it can be read, and takes no write.
    pub fn set_active(&self, replica: usize, is_active: bool) -> Result<()> {
        sql_at(self.replicas[replica], if is_active { "SYSTEM START REPLICA" } else { "SYSTEM STOP REPLICA" }).map(drop)
    }

    /// A replica's table, once that has caught up with what the others have now.
    pub fn caught_up(&self, replica: usize, database: &str, table: &str) -> Result<ClickHouseTable<'_>> {
        let table = self.engines[replica].table(database, table);
        sql_at(self.replicas[replica], &format!("SYSTEM SYNC REPLICA {}", table.name)).map(|_| table)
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
