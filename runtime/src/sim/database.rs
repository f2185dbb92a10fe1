//! A fake MySQL server: tables of integers, and a binlog whose transactions are logged before they are visible.
//!
//! Column 0 of a table is its key, and column 1 the number of the transaction that last wrote the row.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    task::Waker,
    time::Duration,
};

use super::scheduler::micros;
use crate::{host, mysql::binlog::rows::Operation};

pub const DATABASE: &str = "shop";
/// `orders.customer` refers to `customers.id`.
pub const PARENT: &str = "customers";
pub const CHILD: &str = "orders";
pub const LINK: usize = 2;

pub type Values = Vec<Option<i32>>;

#[derive(Clone, Default)]
pub struct FakeTable {
    pub columns: Vec<String>,
    pub rows: BTreeMap<i32, Values>,
    /// Partition `pN` holds the ids below N that no earlier one does, and `rest` all others.
    pub bounds: BTreeSet<i32>,
}

pub type Snapshot = BTreeMap<String, Arc<FakeTable>>;

pub enum Logged {
    /// The table, its columns, and each row's images.
    Rows(String, Vec<String>, Operation, Vec<Vec<Values>>),
    Ddl(String),
    Statement(String),
}

pub struct Commit {
    pub events: Vec<Logged>,
    pub micros: u64,
    pub tables: Snapshot,
    pub has_minimal_images: bool,
    visible_at: u64,
}

#[derive(Default)]
pub struct Database {
    pub uses_gtids: bool,
    pub has_full_metadata: bool,
    /// Deleting a customer deletes its orders, which the binlog does not show.
    pub cascades: bool,
    /// An id is in one shard at a time, so writing it to one takes it out of the other.
    pub moves_between_shards: bool,
    /// An image has only the key, or only what has changed.
    pub logs_minimal_images: bool,
    /// A customer with several orders is too large to be read along with another.
    pub has_large_documents: bool,
    /// The user may see triggers.
    pub shows_triggers: bool,
    /// With all that is logged.
    pub tables: Snapshot,
    pub binlog: Vec<Commit>,
    /// How many of those are gone.
    pub purged: usize,
    /// Until then it has 100 threads running, and is 100 seconds behind a source of its own.
    pub overloaded_until: u64,
    /// These tables have a key that can't be used.
    pub unreadable: Vec<String>,
    pub keyless: Vec<String>,
    /// The open SELECTs, by the id of their jobs: the table as it was at the start, and how many rows have been given.
    pub scans: BTreeMap<u64, (Arc<FakeTable>, usize)>,
    pub waiting: Vec<Waker>,
    open: Vec<Logged>,
    /// What the product's SELECTs have returned, and how many there were.
    pub rows_read: u64,
    pub selects: u64,
    /// How long the SELECT of a lookup takes.
    pub lookup_time: Duration,
    /// How long a job's rows take to arrive.
    pub read_time: Duration,
}

impl Database {
    /// How many transactions a SELECT can see.
    pub fn visible(&self) -> usize {
        self.binlog.partition_point(|commit| commit.visible_at <= micros())
    }

    pub fn visible_table(&self, name: &str) -> Option<Arc<FakeTable>> {
        self.binlog[..self.visible()].last()?.tables.get(name).cloned()
    }

    pub fn edit(&mut self, name: &str) -> &mut FakeTable {
        Arc::make_mut(self.tables.entry(name.into()).or_default())
    }

    /// Inserts, updates or deletes a row. `values` are its columns after the first two.
    pub fn write(&mut self, name: &str, id: i32, values: Option<Values>) {
        let stamp = self.binlog.len() as i32 + 1;
        self.write_whole(name, id, values.map(|values| [vec![Some(id), Some(stamp)], values].concat()));
    }

    pub fn write_whole(&mut self, name: &str, id: i32, new: Option<Values>) {
        let table = self.edit(name);
        let old = if let Some(new) = &new { table.rows.insert(id, new.clone()) } else { table.rows.remove(&id) };
        let (columns, operation) = match (&old, &new) {
            (None, None) => return,
            (None, _) => (table.columns.clone(), Operation::Insert),
            (_, None) => (table.columns.clone(), Operation::Delete),
            _ => (table.columns.clone(), Operation::Update),
        };
        if self.cascades && name == PARENT && new.is_none() && self.tables.contains_key(CHILD) {
            self.edit(CHILD).rows.retain(|_, row| row[LINK] != Some(id));
        }
        let images = old.into_iter().chain(new).collect();
        match self.open.last_mut() {
            Some(Logged::Rows(last, _, same, rows)) if last == name && *same == operation => rows.push(images),
            _ => self.open.push(Logged::Rows(name.into(), columns, operation, vec![images])),
        }
    }

    /// For when the session logs a statement in place of the rows that it has written.
    pub fn log_as_statement(&mut self) {
        let written =
            self.open.iter().filter_map(|event| if let Logged::Rows(name, ..) = event { Some(&**name) } else { None });
        self.open = vec![Logged::Statement(format!("UPDATE {} SET stamp = 0", Vec::from_iter(written).join(", ")))];
    }

    /// Splits a partition at this id, or else drops or truncates the one that ends there.
    pub fn change_partition(&mut self, name: &str, bound: i32, drops: bool) {
        let table = self.edit(name);
        let clause = if table.bounds.insert(bound) {
            let split = table.bounds.range(bound + 1..).next().map_or("rest".into(), |next| format!("`p{next}`"));
            format!(
                "REORGANIZE PARTITION {split} INTO (PARTITION `p{bound}` VALUES LESS THAN ({bound}), PARTITION {split})"
            )
        } else {
            let from = table.bounds.range(..bound).last().copied().unwrap_or(i32::MIN);
            table.rows.retain(|id, _| !(from..bound).contains(id));
            table.bounds.retain(|other| *other != bound || !drops);
            format!("{} PARTITION `p{bound}`", if drops { "DROP" } else { "TRUNCATE" })
        };
        self.commit_ddl(format!("ALTER TABLE {name} {clause}"));
    }

    /// It becomes visible after that many microseconds, and not before earlier ones.
    pub fn commit(&mut self, delay: u64) {
        let visible_at = self.binlog.last().map_or(0, |last| last.visible_at).max(micros() + delay);
        let (events, tables) = (std::mem::take(&mut self.open), self.tables.clone());
        self.binlog.push(Commit {
            events,
            micros: host::now_micros(),
            tables,
            has_minimal_images: self.logs_minimal_images,
            visible_at,
        });
        self.waiting.drain(..).for_each(Waker::wake);
    }

    /// Logs a statement whose effect the caller has had on the tables. It waits for earlier commits, as a lock would.
    pub fn commit_ddl(&mut self, sql: String) {
        tracing::debug!("mysql {sql}");
        self.binlog.iter_mut().for_each(|commit| commit.visible_at = commit.visible_at.min(micros()));
        self.open.push(Logged::Ddl(sql));
        self.commit(0);
    }
}
