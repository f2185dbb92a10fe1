//! Names of tables and columns, as MySQL spells and compares them.

use std::fmt;

use serde::{Deserialize, Serialize};
use syncline_crds::{Lookup, NameCase, Pattern, TablePattern};

use super::schema::Origin;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
pub struct TableName {
    pub database: String,
    pub table: String,
}

impl TableName {
    pub fn new(database: impl Into<String>, table: impl Into<String>) -> Self {
        Self { database: database.into(), table: table.into() }
    }

    /// From a manifest's `database.table`.
    pub fn parse(text: &str) -> Self {
        let name = TablePattern::parse(text).unwrap_or(TablePattern { database: "", table: "" });
        Self::new(name.database, name.table)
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

    pub fn fits(&self, pattern: Pattern<'_>, case: NameCase) -> bool {
        pattern.matches(case, &self.database, &self.table)
    }

    pub fn at(&self, source: &str) -> Origin {
        Origin { source: source.into(), database: self.database.clone(), table: self.table.clone() }
    }

    pub fn quoted(&self) -> String {
        format!("{}.{}", quote(&self.database), quote(&self.table))
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.database, self.table)
    }
}

/// The table that a lookup reads, as the manifest spells it.
pub fn table_of(lookup: &Lookup) -> TableName {
    TableName::parse(&lookup.from)
}

pub fn quote(identifier: &str) -> String {
    format!("`{}`", identifier.replace('`', "``"))
}

/// The one spelling of a column's or an index's name, which MySQL compares without case.
pub fn lower(name: &str) -> String {
    name.chars().flat_map(char::to_lowercase).collect()
}
