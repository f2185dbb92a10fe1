//! What one ALTER TABLE does to a table.

use serde::{Deserialize, Serialize};

use super::constant::Constant;

/// Names of columns and indexes are in lower case.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Alteration {
    /// The old definition no longer describes the rows that follow.
    pub touches_columns: bool,
    /// Rows may have changed, with no row events.
    pub rewrites_rows: bool,
    /// How, for a person. Of the statement's text it has only the names of columns.
    pub cause: String,
    /// Empty unless these are all that changed rows.
    pub edits: Vec<LoggedEdit>,
    pub partitions: PartitionChange,
    /// Only the definition right after this statement tells whether rows changed, or may from now on.
    pub needs_comparing: bool,
    pub added: Vec<String>,
    pub dropped: Vec<String>,
    /// From and to, all at once.
    pub renamed: Vec<(String, String)>,
    pub modified: Vec<String>,
    /// It modifies every column that has a character set.
    pub converts: bool,
    pub dropped_indexes: Vec<String>,
    /// Outside strict mode, MySQL changes a value that does not fit rather than fail.
    pub is_lax: bool,
    /// It may have copied the table, and turned dates such as February 30 into the zero date.
    pub resets_odd_dates: bool,
}

impl Alteration {
    pub fn rewrite(&mut self, cause: impl Into<String>) {
        if !std::mem::replace(&mut self.rewrites_rows, true) || !self.edits.is_empty() {
            self.cause = cause.into();
        }
        self.edits.clear();
    }

    /// By the name that the column had before.
    pub fn modifies(&self, column: &str) -> bool {
        let renamed = self.renamed.iter().find(|(from, _)| from == column).map(|(_, to)| to.as_str());
        self.modified.iter().any(|modified| modified == renamed.unwrap_or(column))
    }

    /// A rewrite that a store may be able to make by itself.
    pub fn edit(&mut self, edit: LoggedEdit) {
        if !self.rewrites_rows {
            self.rewrite(edit.to_string());
        } else if self.edits.is_empty() {
            return;
        }
        self.edits.push(edit);
    }
}

/// What a statement says of a column, before the table's next definition is known.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum LoggedEdit {
    /// A hidden column's value is not kept.
    Add {
        column: String,
        value: Option<Constant>,
    },
    Rename {
        from: String,
        to: String,
    },
}

impl LoggedEdit {
    pub fn names(&self) -> Vec<&String> {
        match self {
            Self::Add { column, .. } => vec![column],
            Self::Rename { from, to } => vec![from, to],
        }
    }
}

impl std::fmt::Display for LoggedEdit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Add { column, .. } => write!(f, "ADD COLUMN {column} gives existing rows a value"),
            Self::Rename { from, .. } => write!(f, "RENAME COLUMN {from}"),
        }
    }
}

/// With the partitions' names, in lower case. MySQL lets no other change share a statement with one that names them.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum PartitionChange {
    #[default]
    None,
    Added,
    Dropped(Vec<String>),
    Truncated(Vec<String>),
    Reorganized(Vec<String>),
    Unknown,
}
