//! Where a server's binlog ends, and what it still holds.

use mysql::{Conn, Row, prelude::Queryable};
use syncline_crds::report::{Problem, Reason};

use super::{Head, Server, dialect};
use crate::model::{FilePosition, GtidSet};

impl Server {
    pub(super) fn status(&self, connection: &mut Conn) -> Result<Option<Row>, Problem> {
        connection.query_first(dialect::binlog_status(connection)).map_err(|error| self.explain(error))
    }

    pub fn head(&self, connection: &mut Conn) -> Result<Head, Problem> {
        let row = self.status(connection)?;
        let head = || {
            let row = row.as_ref()?;
            let file: String = row.get_opt(0)?.ok()?;
            let executed = row.get_opt::<String, _>(4)?.ok()?.parse().ok()?;
            Some(Head { file: FilePosition { file: file.into(), offset: row.get_opt(1)?.ok()? }, executed })
        };
        head().ok_or_else(|| {
            Problem::new(Reason::SourceFailed, format!("{} gave no position", dialect::binlog_status(connection)))
        })
    }

    /// The end of each binlog file that the server still has, oldest first.
    pub fn binlogs(&self, connection: &mut Conn) -> Result<Vec<FilePosition>, Problem> {
        let rows: Vec<Row> = connection.query("SHOW BINARY LOGS").map_err(|error| self.explain(error))?;
        let end = |row: Row| {
            Some(FilePosition { file: row.get_opt::<String, _>(0)?.ok()?.into(), offset: row.get_opt(1)?.ok()? })
        };
        Ok(rows.into_iter().filter_map(end).collect())
    }

    pub fn purged(&self, connection: &mut Conn) -> Result<GtidSet, Problem> {
        let text = connection.query_first::<String, _>("SELECT @@gtid_purged").map_err(|error| self.explain(error))?;
        let invalid = |error| Problem::new(Reason::SourceFailed, format!("gtid_purged is {error}"));
        text.unwrap_or_default().parse().map_err(invalid)
    }
}
