//! A table and its rows. A unique table keeps, for each key, the write with the highest sequence; the later write wins a
//! tie, and a delete is a marker that stays until compaction.

use std::{
    collections::{BTreeMap, BTreeSet, btree_map::Entry},
    time::Duration,
};

use jiff::civil::{Date, ISOWeekDate};

use super::{
    Refusal,
    catalog::refusal,
    value::{Cell, Type},
};

#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    pub name: String,
    pub data_type: Type,
    pub nullable: bool,
    /// As it was written, and as rows get it.
    pub default: Option<(String, Cell)>,
    pub auto_increments: bool,
    pub comment: String,
    pub in_key: bool,
}

impl Column {
    pub fn default_text(&self) -> Option<String> {
        self.default.as_ref().map(|(text, _)| text.clone())
    }

    pub fn default_cell(&self) -> Cell {
        self.default.as_ref().map_or(Cell::Null, |(_, cell)| cell.clone())
    }

    /// Whether a row can do without a value for it.
    pub fn fills_itself(&self) -> bool {
        self.nullable || self.default.is_some() || self.auto_increments
    }
}

#[derive(Clone, Default)]
pub enum Sequence {
    #[default]
    None,
    /// `function_column.sequence_col`: a visible column.
    Column(String),
    /// `function_column.sequence_type`: each load names its field.
    Hidden(Type),
}

#[derive(Clone)]
pub struct StoredRow {
    pub cells: Vec<Cell>,
    pub sequence: Cell,
    pub deleted: bool,
}

/// `AUTO PARTITION BY RANGE (date_trunc(column, period))`.
#[derive(Clone)]
pub struct Partitioning {
    /// The position of a key column, which never moves.
    pub column: usize,
    pub period: String,
    pub partitions: BTreeSet<Date>,
}

impl Partitioning {
    pub const PERIODS: [&str; 4] = ["year", "month", "week", "day"];

    /// The day on which the row's partition starts.
    pub fn partition_of(&self, row: &StoredRow) -> Option<Date> {
        let day: Date = row.cells[self.column].text()?.get(.."2025-01-31".len())?.parse().ok()?;
        match self.period.as_str() {
            "year" => Some(day.first_of_year()),
            "month" => Some(day.first_of_month()),
            "week" => day.iso_week_date().first_of_week().ok().map(ISOWeekDate::date),
            _ => Some(day),
        }
    }
}

#[derive(Clone, Default)]
pub struct Table {
    pub name: String,
    pub comment: String,
    pub columns: Vec<Column>,
    /// UNIQUE KEY rather than DUPLICATE KEY.
    pub unique: bool,
    pub sequence: Sequence,
    pub partitioning: Option<Partitioning>,
    /// The positions of the columns that choose a row's bucket.
    pub distribution: Vec<usize>,
    /// `None` for AUTO.
    pub buckets: Option<u32>,
    pub properties: BTreeMap<String, String>,
    /// Synchronous materialized views, with the names of their columns. They hold no rows.
    pub views: BTreeMap<String, Vec<String>>,
    pub rows: BTreeMap<Vec<Cell>, StoredRow>,
    pub last_auto_increment: i128,
}

impl Table {
    /// Column names ignore case.
    pub fn position(&self, name: &str) -> Result<usize, Refusal> {
        let position = self.columns.iter().position(|column| column.name.eq_ignore_ascii_case(name));
        position.ok_or_else(|| refusal(format_args!("Unknown column '{name}' in 'table list'")))
    }

    pub fn key_length(&self) -> usize {
        self.columns.iter().take_while(|column| column.in_key).count()
    }

    pub fn is_sequence(&self, column: &Column) -> bool {
        matches!(&self.sequence, Sequence::Column(name) if name.eq_ignore_ascii_case(&column.name))
    }

    pub fn group_commit_interval(&self) -> Duration {
        let interval = self.properties.get("group_commit_interval_ms").and_then(|number| number.parse().ok());
        Duration::from_millis(interval.unwrap_or_default())
    }

    pub fn write(&mut self, mut row: StoredRow) {
        let counted = self.columns.iter().zip(&mut row.cells).find(|(column, _)| column.auto_increments);
        if let Some((_, cell @ Cell::Null)) = counted {
            self.last_auto_increment += 1;
            *cell = Cell::Integer(self.last_auto_increment);
        }
        let mut key = row.cells[..self.key_length()].to_vec();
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
