//! Databases, tables and their rows. A unique table keeps, for each key, the write with the highest sequence; the
//! later write wins a tie, and a delete is a marker that stays until compaction.

use std::{
    collections::{BTreeMap, HashMap, btree_map::Entry},
    time::{Duration, Instant},
};

use super::{
    Refusal,
    value::{Cell, Type},
};

#[derive(Default)]
pub struct Catalog {
    pub databases: BTreeMap<String, Database>,
    /// How long a change of a column's type takes.
    pub rewrite_time: Duration,
    /// `string_type_length_soft_limit_bytes`, where it has been changed.
    pub most_string_bytes: Option<usize>,
    /// What SHOW GRANTS lists, where that is not every privilege.
    pub privileges: Option<String>,
}

#[derive(Default)]
pub struct Database {
    pub tables: BTreeMap<String, Table>,
    pub labels: HashMap<String, LabelState>,
    pub schema_changes: Vec<SchemaChange>,
}

pub struct SchemaChange {
    pub table: String,
    /// When the rewrite ends, and the column that the table has from then on.
    pub unfinished: Option<(Instant, Column)>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum LabelState {
    Running,
    Visible,
    Aborted,
}

#[derive(Clone, Debug)]
pub struct Column {
    pub name: String,
    pub data_type: Type,
    pub nullable: bool,
    pub default: Cell,
    pub comment: String,
    pub in_key: bool,
}

pub enum Sequence {
    None,
    /// `function_column.sequence_col`: a visible column.
    Column(String),
    /// `function_column.sequence_type`: each load names its field.
    Hidden(Type),
}

pub struct StoredRow {
    pub cells: Vec<Cell>,
    pub sequence: Cell,
    pub deleted: bool,
}

pub struct Table {
    pub columns: Vec<Column>,
    /// UNIQUE KEY rather than DUPLICATE KEY.
    pub unique: bool,
    pub sequence: Sequence,
    pub rows: BTreeMap<Vec<Cell>, StoredRow>,
    /// Partitioning, distribution and properties, as SHOW CREATE TABLE gives them back.
    pub clauses: Vec<String>,
}

pub fn refusal(detail: impl std::fmt::Display) -> Refusal {
    format!("errCode = 2, detailMessage = {detail}")
}

impl Catalog {
    pub fn database(&mut self, name: &str) -> Result<&mut Database, Refusal> {
        self.databases.get_mut(name).ok_or_else(|| refusal(format_args!("unknown database, database={name}")))
    }

    pub fn table(&mut self, database: &str, name: &str) -> Result<&mut Table, Refusal> {
        let table = self.database(database)?.tables.get_mut(name);
        table.ok_or_else(|| refusal(format_args!("table not found, tableName={name}")))
    }

    pub fn compact(&mut self) {
        for table in self.databases.values_mut().flat_map(|database| database.tables.values_mut()) {
            table.rows.retain(|_, row| !row.deleted);
        }
    }

    pub fn expire_labels(&mut self) {
        for database in self.databases.values_mut() {
            database.labels.retain(|_, state| *state == LabelState::Running);
        }
    }
}

impl Table {
    /// Column names ignore case.
    pub fn position(&self, name: &str) -> Result<usize, Refusal> {
        let position = self.columns.iter().position(|column| column.name.eq_ignore_ascii_case(name));
        position.ok_or_else(|| refusal(format_args!("Unknown column '{name}' in 'table list'")))
    }

    pub fn write(&mut self, row: StoredRow) {
        let key_length = self.columns.iter().take_while(|column| column.in_key).count();
        let mut key = row.cells[..key_length].to_vec();
        if !self.unique {
            key.push(Cell::Integer(self.rows.len() as i128));
        }
        match self.rows.entry(key) {
            Entry::Occupied(stored) if stored.get().sequence > row.sequence => {}
            entry => drop(entry.insert_entry(row)),
        }
    }

    pub fn visible_rows(&self) -> impl Iterator<Item = &[Cell]> {
        self.rows.values().filter(|row| !row.deleted).map(|row| row.cells.as_slice())
    }
}
