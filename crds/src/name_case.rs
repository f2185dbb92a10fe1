//! Names as a server compares them, and patterns in which only `*` is special.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use wildmatch::WildMatchPattern;

/// How a server compares the names of databases and tables, as `lower_case_table_names` decides.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
pub enum NameCase {
    #[default]
    Exact,
    Folded,
}

impl NameCase {
    /// One spelling for all names that the server takes to be the same.
    pub fn stored(self, name: &str) -> Cow<'_, str> {
        match self {
            Self::Exact => name.into(),
            // MySQL maps each character to one other, whatever its neighbours.
            Self::Folded => name.chars().filter_map(|character| character.to_lowercase().next()).collect(),
        }
    }

    pub fn matches(self, pattern: &str, database: &str, table: &str) -> bool {
        TablePattern::parse(&self.stored(pattern))
            .is_some_and(|pattern| pattern.matches(&self.stored(database), &self.stored(table)))
    }

    /// Whether `wide` matches every table that `narrow` does.
    pub(crate) fn covers(self, wide: &str, narrow: &str) -> bool {
        TablePattern::parse(narrow).is_some_and(|narrow| self.matches(wide, narrow.database, narrow.table))
    }
}

/// `database.table`, where `*` stands for any run of characters.
#[derive(Clone, Copy, Debug)]
pub struct TablePattern<'a> {
    pub database: &'a str,
    pub table: &'a str,
}

impl<'a> TablePattern<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let (database, table) = text.split_once('.')?;
        (!database.is_empty() && !table.is_empty()).then_some(Self { database, table })
    }

    pub fn matches(&self, database: &str, table: &str) -> bool {
        glob(self.database, database) && glob(self.table, table)
    }

    /// Whether some table could match both.
    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        globs_overlap(self.database, other.database) && globs_overlap(self.table, other.table)
    }
}

fn glob(pattern: &str, name: &str) -> bool {
    // No MySQL name holds a NUL, so only `*` is special.
    if pattern.contains('*') { WildMatchPattern::<'*', '\0'>::new(pattern).matches(name) } else { pattern == name }
}

fn globs_overlap(a: &str, b: &str) -> bool {
    fn ends(pattern: &str) -> Option<(&str, &str)> {
        Some((pattern.split_once('*')?.0, pattern.rsplit_once('*')?.1))
    }
    match ends(a).zip(ends(b)) {
        Some(((a_start, a_end), (b_start, b_end))) => {
            (a_start.starts_with(b_start) || b_start.starts_with(a_start))
                && (a_end.ends_with(b_end) || b_end.ends_with(a_end))
        }
        None => glob(a, b) || glob(b, a),
    }
}
