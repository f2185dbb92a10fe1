//! MySQL, which is only ever read: its catalog, its rows and its binlog.

pub mod binlog;
pub mod catalog;
pub mod charset;
mod connect;
pub mod ddl;
pub mod definition;
pub mod details;
mod foreign_keys;
pub mod gtid;
pub mod position;
mod provider;
pub mod render;
pub mod replica;
mod server;
pub mod snapshot;
pub mod start;

use std::fmt;

use serde::{Deserialize, Serialize};
use syncline_crds::NameCase;

pub use self::{
    connect::Connector,
    server::{Head, Server},
};
use crate::schema::Origin;

/// The largest row that is delivered, in bytes as MySQL sends it.
pub const MAX_ROW_BYTES: usize = 128 << 20;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
pub struct TableName {
    pub database: String,
    pub table: String,
}

impl TableName {
    pub fn new(database: impl Into<String>, table: impl Into<String>) -> Self {
        Self { database: database.into(), table: table.into() }
    }

    pub fn of(origin: &Origin) -> Self {
        Self::new(&origin.database, &origin.table)
    }

    /// As a server that compares names so spells it.
    pub fn stored(&self, case: NameCase) -> Self {
        Self::new(case.stored(&self.database), case.stored(&self.table))
    }

    pub fn matches(&self, pattern: &str, case: NameCase) -> bool {
        case.matches(pattern, &self.database, &self.table)
    }

    pub fn at(&self, source: &str) -> Origin {
        Origin { source: source.into(), database: self.database.clone(), table: self.table.clone() }
    }

    pub fn quoted(&self) -> String {
        format!("{}.{}", quote(&self.database), quote(&self.table))
    }
}

impl Server {
    pub fn name_case(&self) -> NameCase {
        if self.folds_names { NameCase::Folded } else { NameCase::Exact }
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.database, self.table)
    }
}

fn quote(identifier: &str) -> String {
    format!("`{}`", identifier.replace('`', "``"))
}
