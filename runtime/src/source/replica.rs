//! What a server that is itself a replica says about its replication.

use mysql::{Conn, Row, prelude::Queryable};
use syncline_crds::report::Problem;

use super::Server;

/// One stream of replication into the server.
pub struct Channel {
    pub name: String,
    is_running: bool,
    pub seconds_behind: u64,
    /// The end of what it has received, in its source's binlog.
    pub received: (String, u64),
}

pub fn channels(connection: &mut Conn) -> mysql::Result<Vec<Channel>> {
    let is_renamed = connection.server_version() >= (8, 0, 22);
    let rows: Vec<Row> = connection.query(if is_renamed { "SHOW REPLICA STATUS" } else { "SHOW SLAVE STATUS" })?;
    let channel = |row: Row| {
        let text = |name: &str| {
            let name =
                if is_renamed { name.into() } else { name.replace("Replica", "Slave").replace("Source", "Master") };
            row.get_opt::<String, _>(name.as_str()).and_then(Result::ok).unwrap_or_default()
        };
        Channel {
            name: text("Channel_Name"),
            is_running: text("Replica_IO_Running") == "Yes" && text("Replica_SQL_Running") == "Yes",
            seconds_behind: text("Seconds_Behind_Source").parse().unwrap_or(0),
            received: (text("Source_Log_File"), text("Read_Source_Log_Pos").parse().unwrap_or(0)),
        }
    };
    Ok(rows.into_iter().map(channel).collect())
}

impl Server {
    /// Why this replica's binlog lacks what its source commits. Its own errors quote rows, so they are left out.
    pub fn replication_problem(&self, channels: &[Channel]) -> Option<Problem> {
        let address = &self.connector.address;
        if !channels.is_empty() && !self.logs_replica_updates {
            let fix = self.provider.fix("log_replica_updates", "ON");
            let message = format!("MySQL at {address} is a replica that does not log what it applies: {fix}");
            return Some(Problem::stalled("ReplicaNotLogging", message));
        }
        channels.iter().any(|channel| !channel.is_running).then(|| {
            let message = format!(
                "MySQL at {address} is a replica whose replication is not running, so changes are missing: see SHOW \
                 REPLICA STATUS there or, if it has been promoted, run RESET REPLICA ALL"
            );
            Problem::transient("ReplicaStalled", message)
        })
    }
}
