//! How each server names itself and its transactions, and speaks of its replication.

use mysql::{Conn, Row, prelude::Queryable};

use super::{Dialect, Version};

impl Dialect {
    /// What tells this server from every other.
    pub fn identity(self, connection: &mut Conn) -> mysql::Result<String> {
        connection.query_first("SELECT @@server_uuid").map(Option::unwrap_or_default)
    }

    pub fn uses_gtids(self, gtid_mode: Option<&str>) -> bool {
        self.is_mariadb() || gtid_mode == Some("ON")
    }
}

/// The statement that gives the binlog's end and its filter.
pub fn binlog_status(connection: &Conn) -> &'static str {
    if connection.server_version() >= (8, 2, 0) { "SHOW BINARY LOG STATUS" } else { "SHOW MASTER STATUS" }
}

fn says_replica(connection: &Conn) -> bool {
    connection.server_version() >= (8, 0, 22)
}

/// A statement that takes the REPLICATION SLAVE privilege.
pub fn list_replicas(connection: &Conn) -> &'static str {
    if says_replica(connection) { "SHOW REPLICAS" } else { "SHOW SLAVE HOSTS" }
}

/// For each channel of replication into the server, what gives a column of its status by that column's newest name.
pub fn replica_status(connection: &mut Conn) -> mysql::Result<Vec<impl Fn(&str) -> String + use<>>> {
    let is_renamed = says_replica(connection);
    connection.query_map(if is_renamed { "SHOW REPLICA STATUS" } else { "SHOW SLAVE STATUS" }, |row: Row| {
        move |name: &str| {
            let name =
                if is_renamed { name.into() } else { name.replace("Replica_", "Slave_").replace("Source", "Master") };
            row.get_opt::<String, _>(name.as_str()).and_then(Result::ok).unwrap_or_default()
        }
    })
}

/// The function that waits until a replica has applied a place in its source's binlog.
pub fn position_wait(connection: &Conn) -> &'static str {
    if connection.server_version() >= (8, 0, 26) { "SOURCE_POS_WAIT" } else { "MASTER_POS_WAIT" }
}

/// Whether the table maps that this version wrote list a sign for a YEAR column.
pub fn years_have_signs(writer: Version) -> bool {
    writer >= [8, 0, 22]
}
