//! The builds of MySQL and MariaDB that tests run, and how each is installed, initialised and started.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Result, bail};

use super::{install, process::output};

pub const FLAVOUR_VARIABLE: &str = "SYNCLINE_TEST_MYSQL";
pub(super) const NO_FILE: &str = "--no-defaults";
pub(super) const USER: &str = "cdc";
pub(super) const PASSWORD: &str = "cdc-s3cret";

const MYSQL_5_7: &str = "5.7.20";
/// Debian's, which is 10.11 in bookworm.
const MARIADB: &str = "mariadb";

/// Small, and without fsync: the tests kill processes, never the machine.
const FLAGS: &[&str] = &[
    "--skip-name-resolve",
    "--max-connections=1000",
    "--innodb-doublewrite=OFF",
    "--innodb-flush-log-at-trx-commit=2",
    "--innodb-flush-method=nosync",
    "--innodb-use-native-aio=OFF",
    "--sync-binlog=0",
];

#[derive(Clone, Debug)]
pub struct MySqlOptions {
    pub version: &'static str,
    /// As it ships, but for a binlog in rows: without MySQL's GTIDs, or full row metadata.
    pub stock: bool,
    pub flags: Vec<String>,
}

impl Default for MySqlOptions {
    fn default() -> Self {
        Self { version: "8.4.2", stock: false, flags: Vec::new() }
    }
}

impl MySqlOptions {
    /// `5.7`, `8.0.19`, `8.0`, `8.4`, `9` or `mariadb`, optionally followed by `-stock`.
    pub fn flavour(name: &str) -> Result<Self> {
        let series = name.trim_end_matches("-stock");
        let version = match series {
            "5.7" => MYSQL_5_7,
            "8.0.19" => "8.0.19",
            "8.0" => "8.0.33",
            "8.4" => Self::default().version,
            "9" => "9.6.0",
            "mariadb" => MARIADB,
            _ => bail!(
                "unknown MySQL flavour {name:?}: use 5.7, 8.0.19, 8.0, 8.4, 9 or mariadb, optionally followed by -stock"
            ),
        };
        Ok(Self { version, stock: series != name, flags: Vec::new() })
    }

    /// The flavour that this test run was asked to use.
    pub fn from_env() -> Result<Self> {
        env::var(FLAVOUR_VARIABLE).map_or_else(|_| Ok(Self::default()), |name| Self::flavour(&name))
    }

    pub fn flag(mut self, flag: &str) -> Self {
        self.flags.push(flag.to_owned());
        self
    }

    /// The folder that holds `bin` or `sbin`, `lib` and `share`.
    pub fn install(&self) -> Result<PathBuf> {
        match self.version {
            MYSQL_5_7 => install::conda("mysql-5.7.20", &["mysql=5.7.20"]),
            MARIADB => {
                let packages = ["mariadb-server-core", "libaio1", "libnuma1", "liburing2"];
                Ok(install::debian("mariadb", &packages)?.join("usr"))
            }
            version => install::mysql(version),
        }
    }

    pub(super) fn command(&self, configuration: &str, dir: &Path) -> Result<Command> {
        let home = self.install()?;
        let mut command = Command::new(home.join(if self.version == MARIADB { "sbin/mariadbd" } else { "bin/mysqld" }));
        command.arg(configuration).arg(format!("--datadir={}/data", dir.display())).args(FLAGS);
        match self.version {
            MARIADB => command
                .args(["--innodb-log-file-size=16M", "--max-allowed-packet=64M"])
                .arg(format!("--secure-file-priv={}", dir.display()))
                .env("LD_LIBRARY_PATH", home.join(format!("lib/{}-linux-gnu", env::consts::ARCH))),
            MYSQL_5_7 => {
                command.args(["--secure-file-priv=NULL", "--innodb-log-file-size=16M", "--max-allowed-packet=64M"])
            }
            _ => command.args(["--secure-file-priv=NULL", "--mysqlx=0", "--loose-innodb-redo-log-capacity=32M"]),
        };
        // Early builds look for their plugins and messages in the wrong folders.
        command.arg(format!("--plugin-dir={}/lib/plugin", home.display()));
        command.arg(format!("--lc-messages-dir={}/share/mysql", home.display()));
        if nix::unistd::geteuid().is_root() {
            command.arg("--user=root");
        }
        Ok(command)
    }

    pub(super) fn binlog_flags(&self) -> Vec<&'static str> {
        let in_rows = ["--log-bin=binlog", "--relay-log=relay", "--binlog-format=ROW", "--log-slave-updates"];
        let (needed, best): (&[_], &[_]) = match self.version {
            MARIADB => (&in_rows, &["--gtid-strict-mode=ON", "--binlog-row-metadata=FULL"]),
            MYSQL_5_7 => (&in_rows, &["--gtid-mode=ON", "--enforce-gtid-consistency=ON"]),
            _ => (&[], &["--gtid-mode=ON", "--enforce-gtid-consistency=ON", "--binlog-row-metadata=FULL"]),
        };
        [needed, if self.stock { &[] } else { best }].concat()
    }

    pub(super) fn initialised_data(&self) -> Result<PathBuf> {
        // MySQL takes this setting only when it makes its data.
        let name_case = self.flags.iter().find(|flag| flag.starts_with("--lower-case-table-names"));
        let name = format!("mysql-{}-data{}", self.version, name_case.map_or("", |_| "-folded"));
        let dir = install::once(&name, |dir| {
            let accounts = format!(
                "CREATE USER root@'%';\nGRANT ALL ON *.* TO root@'%' WITH GRANT OPTION;\n\
                 CREATE USER {USER}@'%' IDENTIFIED BY '{PASSWORD}';\n\
                 GRANT SELECT, REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO {USER}@'%';\n"
            );
            let (script, mut command) = (dir.join("accounts.sql"), self.command(NO_FILE, dir)?);
            command.args(name_case);
            if self.version == MARIADB {
                fs::create_dir(dir.join("data"))?;
                let monitor = format!("GRANT SLAVE MONITOR ON *.* TO {USER}@'%';\n");
                fs::write(&script, mariadb_system_tables(&self.install()?)? + &accounts + &monitor)?;
                return output(command.arg("--bootstrap").stdin(fs::File::open(script)?)).map(drop);
            }
            fs::write(&script, accounts)?;
            output(command.arg("--initialize-insecure").arg(format!("--init-file={}", script.display())))?;
            // Without this file, each copy makes up its own server UUID.
            Ok(fs::remove_file(dir.join("data/auto.cnf"))?)
        })?;
        Ok(dir.join("data"))
    }
}

/// What `mariadb-install-db` would run, which itself needs the client's package.
fn mariadb_system_tables(home: &Path) -> Result<String> {
    let mut script = String::from("CREATE DATABASE mysql;\nUSE mysql;\nSET @auth_root_socket = NULL;\n");
    for part in ["system_tables", "performance_tables", "system_tables_data"] {
        script += &fs::read_to_string(home.join(format!("share/mysql/mysql_{part}.sql")))?;
    }
    Ok(script + "FLUSH PRIVILEGES;\n")
}
