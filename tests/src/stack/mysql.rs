//! MySQL and MariaDB servers. Each starts from a copy of a data folder that was initialised once, so a private one is cheap.

use std::{
    env, fs,
    net::SocketAddr,
    path::Path,
    sync::{Mutex, MutexGuard, OnceLock},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use mysql::{Conn, OptsBuilder, prelude::*};
use tempfile::TempDir;

pub use super::mysql_flavours::{FLAVOUR_VARIABLE, MySqlOptions};
use super::{
    mysql_flavours::{self, NO_FILE},
    network,
    process::Daemon,
    scratch,
    shared::{MYSQL_VARIABLE, lazily},
};
use crate::{PATIENCE, unique, wait_until};

pub struct MySql {
    pub address: SocketAddr,
    owned: Option<(Mutex<Daemon>, TempDir)>,
}

impl MySql {
    /// Has only SELECT, REPLICATION SLAVE and REPLICATION CLIENT, and on MariaDB SLAVE MONITOR.
    pub const USER: &str = mysql_flavours::USER;
    pub const PASSWORD: &str = mysql_flavours::PASSWORD;

    /// Tests that change anything server-wide start their own instead.
    pub fn shared() -> Result<&'static Self> {
        static SHARED: OnceLock<Result<MySql>> = OnceLock::new();
        lazily(&SHARED, || match env::var(MYSQL_VARIABLE) {
            Ok(address) if env::var_os(FLAVOUR_VARIABLE).is_none() => {
                Ok(Self { address: address.parse()?, owned: None })
            }
            _ => Self::private(),
        })
    }

    /// As it ships, whatever the run's flavour.
    pub fn shared_5_7() -> Result<&'static Self> {
        static SHARED: OnceLock<Result<MySql>> = OnceLock::new();
        lazily(&SHARED, || Self::start(MySqlOptions::flavour("5.7-stock")?))
    }

    /// As it ships, whatever the run's flavour.
    pub fn shared_mariadb() -> Result<&'static Self> {
        static SHARED: OnceLock<Result<MySql>> = OnceLock::new();
        lazily(&SHARED, || Self::start(MySqlOptions::flavour("mariadb-stock")?))
    }

    /// A server of the run's flavour, for one test.
    pub fn private() -> Result<Self> {
        Self::start(MySqlOptions::from_env()?)
    }

    pub fn start(options: MySqlOptions) -> Result<Self> {
        let dir = scratch::dir("mysql")?;
        scratch::copy_tree(&options.initialised_data()?, &dir.path().join("data"))?;
        let address = network::free_address()?;
        // MySQL takes a configuration file only as its first argument.
        let (file, flags): (Vec<_>, Vec<_>) =
            options.flags.iter().partition(|flag| flag.starts_with("--defaults-file="));
        let mut command = options.command(file.first().map_or(NO_FILE, |flag| flag), dir.path())?;
        command.args([
            format!("--bind-address={}", address.ip()),
            format!("--port={}", address.port()),
            format!("--server-id={}", address.port()),
            format!("--socket={}/socket", dir.path().display()),
            format!("--tmpdir={}", dir.path().display()),
        ]);
        command.args(options.binlog_flags()).args(flags);
        let mut daemon = Daemon::spawn(command, &dir.path().join("log"))?;
        daemon.wait_ready(|| connect(address, None))?;
        Ok(Self { address, owned: Some((Mutex::new(daemon), dir)) })
    }

    /// A primary, and a replica that follows it by GTID and writes a binlog of its own.
    pub fn start_pair(options: MySqlOptions) -> Result<(Self, Self)> {
        let (primary, replica) = (Self::start(options.clone())?, Self::start(options)?);
        replica.follow(&primary).map(|()| (primary, replica))
    }

    pub fn follow(&self, primary: &Self) -> Result<()> {
        let by_gtid = match self.version()? {
            _ if self.is_mariadb()? => "SOURCE_USE_GTID=slave_pos",
            (5, ..) => "SOURCE_AUTO_POSITION=1",
            _ => "SOURCE_AUTO_POSITION=1, GET_SOURCE_PUBLIC_KEY=1",
        };
        let statements = format!(
            "CHANGE REPLICATION SOURCE TO SOURCE_HOST='{}', SOURCE_PORT={}, SOURCE_USER='{}', SOURCE_PASSWORD='{}', \
             {by_gtid}, SOURCE_CONNECT_RETRY=1; START REPLICA",
            primary.address.ip(),
            primary.address.port(),
            Self::USER,
            Self::PASSWORD,
        );
        if !self.is_mariadb()? && self.version()? >= (8, 0, 23) {
            return self.execute(&statements);
        }
        self.execute(&statements.replace("REPLICATION ", "").replace("SOURCE", "MASTER").replace("REPLICA", "SLAVE"))
    }

    /// Waits until this replica has applied all that `primary` has committed.
    pub fn catch_up_with(&self, primary: &Self) -> Result<()> {
        let has_all = if self.is_mariadb()? {
            format!("SELECT MASTER_GTID_WAIT('{}', 0.1) = 0", primary.value::<String>("SELECT @@gtid_binlog_pos")?)
        } else {
            format!("SELECT GTID_SUBSET('{}', @@gtid_executed)", primary.value::<String>("SELECT @@gtid_executed")?)
        };
        wait_until(PATIENCE, "the replica to catch up", || {
            ensure!(self.value::<bool>(&has_all)?, "it is behind");
            Ok(())
        })
    }

    pub fn is_mariadb(&self) -> Result<bool> {
        is_mariadb(self.address)
    }

    pub fn version(&self) -> Result<(u16, u16, u16)> {
        version(self.address)
    }

    /// A connection as root, in UTC and utf8mb4.
    pub fn connect(&self) -> Result<Conn> {
        connect(self.address, None)
    }

    /// Runs one or more statements as root.
    pub fn execute(&self, sql: &str) -> Result<()> {
        execute(&mut self.connect()?, sql)
    }

    /// The first row of a query.
    pub fn value<T: FromRow>(&self, sql: &str) -> Result<T> {
        first_row(&mut self.connect()?, sql)
    }

    /// A database with a name that no other test has.
    pub fn database(&self) -> Result<Database> {
        self.database_named(&unique("db"))
    }

    pub fn database_named(&self, name: &str) -> Result<Database> {
        self.execute(&format!("CREATE DATABASE {} CHARACTER SET utf8mb4", quote(name)))?;
        Ok(Database { name: name.to_owned(), address: self.address })
    }

    /// The server's process, to stop, kill or signal.
    pub fn daemon(&self) -> Result<MutexGuard<'_, Daemon>> {
        let (daemon, _) = self.owned.as_ref().context("another process owns this server: start a private one")?;
        Ok(daemon.lock().expect("no holder panics"))
    }

    /// Shuts the server down if it runs, and starts it again with the same data and port.
    pub fn restart(&self) -> Result<()> {
        self.while_down(|_| Ok(()))
    }

    /// A copy of the data folder, with the binlog and the server's UUID. It takes a restart.
    pub fn back_up(&self) -> Result<TempDir> {
        let backup = scratch::dir("backup")?;
        self.while_down(|data| scratch::copy_tree(data, backup.path())).map(|()| backup)
    }

    pub fn restore(&self, backup: &TempDir) -> Result<()> {
        self.while_down(|data| {
            fs::remove_dir_all(data)?;
            scratch::copy_tree(backup.path(), data)
        })
    }

    fn while_down(&self, change_data: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        let mut daemon = self.daemon()?;
        if daemon.exit_status()?.is_none() {
            daemon.terminate()?;
        }
        change_data(&self.owned.as_ref().context("it has a daemon")?.1.path().join("data"))?;
        daemon.respawn()?;
        daemon.wait_ready(|| self.connect().map(drop))
    }
}

#[derive(Clone, Debug)]
pub struct Database {
    pub name: String,
    pub address: SocketAddr,
}

impl Database {
    /// A connection as root, in UTC and utf8mb4, with this database as the default.
    pub fn connect(&self) -> Result<Conn> {
        connect(self.address, Some(&self.name))
    }

    /// Runs one or more statements as root.
    pub fn execute(&self, sql: &str) -> Result<()> {
        execute(&mut self.connect()?, sql)
    }

    /// The first row of a query.
    pub fn value<T: FromRow>(&self, sql: &str) -> Result<T> {
        first_row(&mut self.connect()?, sql)
    }

    pub fn is_mariadb(&self) -> Result<bool> {
        is_mariadb(self.address)
    }

    pub fn version(&self) -> Result<(u16, u16, u16)> {
        version(self.address)
    }

    /// The database of the same name on another server, such as a replica.
    pub fn on(&self, server: &MySql) -> Self {
        Self { name: self.name.clone(), address: server.address }
    }
}

pub fn quote(identifier: &str) -> String {
    format!("`{}`", identifier.replace('`', "``"))
}

/// Unlike `query_drop`, reports the failure of any statement, not only the first.
pub fn execute(connection: &mut Conn, sql: &str) -> Result<()> {
    let mut run = || -> mysql::Result<()> {
        let mut results = connection.query_iter(sql)?;
        while let Some(mut result) = results.iter() {
            result.try_for_each(|row| row.map(drop))?;
        }
        Ok(())
    };
    run().with_context(|| format!("MySQL refused: {sql:.300}"))
}

fn is_mariadb(address: SocketAddr) -> Result<bool> {
    first_row(&mut connect(address, None)?, "SELECT VERSION() LIKE '%MariaDB%'")
}

fn version(address: SocketAddr) -> Result<(u16, u16, u16)> {
    let text: String = first_row(&mut connect(address, None)?, "SELECT VERSION()")?;
    let mut parts = text.split(['.', '-']);
    let mut next = || anyhow::Ok(parts.next().context("a version has three parts")?.parse()?);
    Ok((next()?, next()?, next()?))
}

fn first_row<T: FromRow>(connection: &mut Conn, sql: &str) -> Result<T> {
    Ok(connection.query_first_opt(sql)?.with_context(|| format!("no row from: {sql}"))??)
}

fn connect(address: SocketAddr, database: Option<&str>) -> Result<Conn> {
    let options = OptsBuilder::new()
        .ip_or_hostname(Some(address.ip().to_string()))
        .tcp_port(address.port())
        .tcp_connect_timeout(Some(Duration::from_secs(10)))
        .prefer_socket(false)
        .max_allowed_packet(Some(1 << 30))
        .user(Some("root"))
        .db_name(database)
        .init(vec!["SET NAMES utf8mb4, time_zone = '+00:00'"]);
    Ok(Conn::new(options)?)
}
