//! What the cluster keeps: databases and tables, users, labels and schema change jobs.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    DorisSettings, Refusal,
    accounts::Accounts,
    table::{Column, Table},
    value::MOST_STRING_BYTES,
};

/// How far a follower falls behind unless it is told to SYNC. The manual's `SYNC` says only "a short delay".
const FOLLOWER_LAG: Duration = Duration::from_secs(10);

pub struct Catalog {
    pub settings: DorisSettings,
    /// As the master has them.
    pub databases: Databases,
    /// By follower, when it last caught up and what it saw then.
    replayed: HashMap<usize, (Instant, Databases)>,
    pub accounts: Accounts,
    /// By database and label.
    pub labels: HashMap<(String, String), LabelState>,
    pub schema_changes: SchemaChanges,
    pub live_backends: usize,
    /// `string_type_length_soft_limit_bytes`.
    pub most_string_bytes: usize,
}

/// A table is shared with the followers' copies until it changes.
#[derive(Clone, Default)]
pub struct Databases(pub BTreeMap<String, BTreeMap<String, Arc<Table>>>);

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct TableName {
    pub database: String,
    /// What a new table would be called.
    pub stored: String,
    /// What the table is looked up by.
    pub key: String,
}

/// Doris has three ways to say that a table is missing (`DatabaseIf.java`).
#[derive(Clone, Copy)]
pub enum Wording {
    Definition,
    Query,
    Load,
}

#[derive(Default)]
pub struct SchemaChanges {
    pub jobs: Vec<SchemaChange>,
    /// How long a rewrite takes.
    pub rewrite_time: Duration,
    pub are_held: bool,
    /// Why the next rewrite will fail.
    pub next_failure: Option<String>,
}

pub struct SchemaChange {
    pub table: TableName,
    pub state: JobState,
}

pub enum JobState {
    Running { ends: Instant, column: Column, failure: Option<String> },
    Finished,
    Cancelled(String),
}

#[derive(Clone, Copy, PartialEq)]
pub enum LabelState {
    Running,
    Visible,
    Aborted,
}

pub fn refusal(detail: impl std::fmt::Display) -> Refusal {
    format!("errCode = 2, detailMessage = {detail}")
}

impl Catalog {
    pub fn new(settings: DorisSettings) -> Self {
        Self {
            live_backends: settings.backends,
            settings,
            databases: Databases::default(),
            replayed: HashMap::new(),
            accounts: Accounts::default(),
            labels: HashMap::new(),
            schema_changes: SchemaChanges::default(),
            most_string_bytes: MOST_STRING_BYTES,
        }
    }

    pub fn catch_up(&mut self, follower: usize) {
        self.replayed.insert(follower, (Instant::now(), self.databases.clone()));
    }

    /// `None` stands for the master.
    pub fn seen_by(&mut self, follower: Option<usize>) -> &Databases {
        let Some(follower) = follower else { return &self.databases };
        if self.replayed.get(&follower).is_none_or(|(at, _)| at.elapsed() > FOLLOWER_LAG) {
            self.catch_up(follower);
        }
        &self.replayed[&follower].1
    }

    pub fn compact(&mut self) {
        for table in self.databases.0.values_mut().flat_map(BTreeMap::values_mut) {
            Arc::make_mut(table).rows.retain(|_, row| !row.deleted);
        }
    }
}

impl TableName {
    /// `lower_case_table_names` is 1 to store names in lower case, and 2 only to compare them so (`GlobalVariable.java`).
    pub fn new(database: &str, table: &str, lower_case_table_names: u8) -> Self {
        let spelt = |folds: bool| if folds { table.to_lowercase() } else { table.to_owned() };
        let (stored, key) = (spelt(lower_case_table_names == 1), spelt(lower_case_table_names != 0));
        Self { database: database.to_owned(), stored, key }
    }
}

impl Databases {
    pub fn tables(&self, database: &str, wording: Wording) -> Result<&BTreeMap<String, Arc<Table>>, Refusal> {
        self.0.get(database).ok_or_else(|| match wording {
            Wording::Definition => refusal(format_args!("Unknown database '{database}'")),
            Wording::Query => refusal(format_args!("Database [{database}] does not exist.")),
            Wording::Load => refusal(format_args!("unknown database, database={database}")),
        })
    }

    pub fn tables_mut(&mut self, database: &str) -> Result<&mut BTreeMap<String, Arc<Table>>, Refusal> {
        self.tables(database, Wording::Definition)?;
        Ok(self.0.entry(database.to_owned()).or_default())
    }

    pub fn table(&self, name: &TableName, wording: Wording) -> Result<&Table, Refusal> {
        let TableName { database, stored, key } = name;
        self.tables(database, wording)?.get(key).map(Arc::as_ref).ok_or_else(|| match wording {
            Wording::Definition => refusal(format_args!("Unknown table '{stored}'")),
            Wording::Query => refusal(format_args!("Table [{stored}] does not exist in database [{database}].")),
            Wording::Load => refusal(format_args!("table not found, tableName={stored}")),
        })
    }

    pub fn table_mut(&mut self, name: &TableName, wording: Wording) -> Result<&mut Table, Refusal> {
        self.table(name, wording)?;
        Ok(Arc::make_mut(self.tables_mut(&name.database)?.entry(name.key.clone()).or_default()))
    }
}

impl SchemaChange {
    pub fn is_rewriting(&self, name: &TableName) -> bool {
        matches!(self.state, JobState::Running { .. })
            && (&self.table.database, &self.table.key) == (&name.database, &name.key)
    }
}

impl SchemaChanges {
    pub fn is_rewriting(&self, name: &TableName) -> bool {
        self.jobs.iter().any(|job| job.is_rewriting(name))
    }

    /// A DELETE from a merge-on-write table is a partial update too (`DeleteFromCommand.java`).
    pub fn allow_partial_update(&self, name: &TableName) -> Result<(), Refusal> {
        if self.is_rewriting(name) {
            return Err(refusal("Can't do partial update when table is doing schema change."));
        }
        Ok(())
    }
}
