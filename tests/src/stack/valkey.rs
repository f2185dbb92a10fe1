//! Valkey: standalone, as a cluster, or behind TLS with a login.

use std::{collections::HashMap, fs, net::SocketAddr, process::Command, sync::OnceLock};

use anyhow::{Result, ensure};
use redis::{Commands, Connection};
use tempfile::TempDir;

use super::{
    install, network,
    pki::Pki,
    process::{Daemon, output},
    scratch,
    shared::lazily,
};
use crate::{Dialect, PATIENCE, Replica, Row, wait_until};

pub struct Valkey {
    pub nodes: Vec<SocketAddr>,
    _servers: Vec<(Daemon, TempDir)>,
}

impl Valkey {
    pub const USER: &str = "loader";
    pub const PASSWORD: &str = "cache-s3cret";

    pub fn shared() -> Result<&'static Self> {
        static SHARED: OnceLock<Result<Valkey>> = OnceLock::new();
        lazily(&SHARED, Self::private)
    }

    pub fn private() -> Result<Self> {
        Self::start(1, |_| Ok(String::new()))
    }

    pub fn cluster() -> Result<Self> {
        let cluster =
            Self::start(3, |_| Ok(format!("cluster-enabled yes\ncluster-port {}", network::free_address()?.port())))?;
        let mut create = Command::new(install::valkey()?.join("bin/valkey-cli"));
        output(
            create
                .args(["--cluster", "create"])
                .args(cluster.nodes.iter().map(ToString::to_string))
                .arg("--cluster-yes"),
        )?;
        wait_until(PATIENCE, "the cluster to form", || {
            for node in &cluster.nodes {
                let info: String = redis::cmd("CLUSTER").arg("INFO").query(&mut connect(*node)?)?;
                ensure!(info.contains("cluster_state:ok"), "{info}");
            }
            Ok(())
        })?;
        Ok(cluster)
    }

    /// Also gives the address that speaks TLS.
    pub fn secured(pki: &Pki) -> Result<(Self, SocketAddr)> {
        let address = network::free_address()?;
        let server = Self::start(1, |dir| {
            fs::write(dir.path().join("crt"), &pki.server.certificate)?;
            fs::write(dir.path().join("key"), &pki.server.key)?;
            let (port, user, password) = (address.port(), Self::USER, Self::PASSWORD);
            Ok(format!(
                "tls-port {port}\ntls-cert-file crt\ntls-key-file key\ntls-auth-clients no\n\
                 user {user} on >{password} ~* +@all -@dangerous +info\nuser default on nopass ~* +@read +@connection"
            ))
        })?;
        Ok((server, address))
    }

    fn start(nodes: usize, settings: impl Fn(&TempDir) -> Result<String>) -> Result<Self> {
        let node = |_| {
            let (dir, address) = (scratch::dir("valkey")?, network::free_address()?);
            let (ip, port) = (address.ip(), address.port());
            fs::write(
                dir.path().join("conf"),
                format!("bind {ip}\nport {port}\nsave \"\"\nprotected-mode no\n{}", settings(&dir)?),
            )?;
            let mut server = Command::new(install::valkey()?.join("bin/valkey-server"));
            server.current_dir(&dir).arg("./conf");
            let mut daemon = Daemon::spawn(server, &dir.path().join("log"))?;
            daemon.wait_ready(|| connect(address))?;
            Ok((address, (daemon, dir)))
        };
        let (nodes, _servers) = (0..nodes).map(node).collect::<Result<_>>()?;
        Ok(Self { nodes, _servers })
    }

    pub fn connect(&self) -> Result<Connection> {
        connect(self.nodes[0])
    }

    /// The rows under a pattern, as JSON values or as hashes.
    pub fn keys(&self, pattern: &str, are_hashes: bool) -> Keys {
        Keys { nodes: self.nodes.clone(), pattern: pattern.into(), are_hashes }
    }
}

fn connect(address: SocketAddr) -> Result<Connection> {
    Ok(redis::Client::open(format!("redis://{address}"))?.get_connection()?)
}

pub struct Keys {
    nodes: Vec<SocketAddr>,
    pattern: String,
    are_hashes: bool,
}

impl Replica for Keys {
    fn describe(&self) -> String {
        format!("Redis keys {}", self.pattern)
    }

    fn dialect(&self) -> Dialect {
        if self.are_hashes { Dialect::Sql } else { Dialect::Record }
    }

    fn rows(&self) -> Result<Vec<Row>> {
        let mut rows = Vec::new();
        for node in &self.nodes {
            let (mut connection, mut reads) = (connect(*node)?, redis::pipe());
            let keys: Vec<Vec<u8>> = connection.keys(&self.pattern)?;
            keys.iter().for_each(|key| _ = reads.cmd(if self.are_hashes { "HGETALL" } else { "GET" }).arg(key));
            if keys.is_empty() {
            } else if self.are_hashes {
                let hashes: Vec<HashMap<String, String>> = reads.query(&mut connection)?;
                rows.extend(
                    hashes
                        .into_iter()
                        .map(|hash| hash.into_iter().map(|(name, text)| (name, text.into())).collect::<Row>()),
                );
            } else {
                for json in reads.query::<Vec<String>>(&mut connection)? {
                    rows.push(serde_json::from_str(&json)?);
                }
            }
        }
        Ok(rows)
    }
}
