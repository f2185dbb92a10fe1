//! The tables that lookups read, each behind a cache of bounded size.
//!
//! A cached row is as old as its SELECT. The reader that follows the table's binlog says when one has changed, and it
//! is forgotten only once a SELECT is sure to see that change.
//!
//! Rows are fetched in batches, on another thread. Nothing is forgotten while a batch is under way, or it could bring back
//! a row from before the change.

use std::{collections::BTreeSet, time::Duration};

use syncline_crds::{Lookup, report::Problem};
use tokio::sync::oneshot;

use super::{
    Fault,
    cache::{Match, RowCache},
    matching::{MatchedRow, Matcher},
};
use crate::{
    host,
    model::{Definition, Found, GtidSet, Origin, TableName, table_of},
    ports::Lookups,
    record::{Chunk, render::RowFormat},
    state::watch_id,
    telemetry::Shared,
};

const KEYS_PER_SELECT: usize = 500;

/// By table, each key with its row.
type FetchedRows = Vec<(usize, Vec<(String, Option<MatchedRow>)>)>;

pub struct LookupTable {
    pub origin: Origin,
    pub definition: Definition,
    pub format: RowFormat,
    spec: Lookup,
    cache: RowCache,
    /// The keys of the next batch.
    wanted: BTreeSet<String>,
    /// The size of the rows last read.
    row_bytes: u64,
}

/// Tables that use the same lookup share its cache.
pub struct LookupTables {
    pub(super) sources: Shared<Box<dyn Lookups>>,
    open: Vec<LookupTable>,
    fetching: Option<oneshot::Receiver<Result<FetchedRows, Fault>>>,
}

impl std::ops::Index<usize> for LookupTables {
    type Output = LookupTable;

    fn index(&self, id: usize) -> &LookupTable {
        &self.open[id]
    }
}

impl LookupTables {
    pub(super) fn new(sources: Box<dyn Lookups>) -> Self {
        Self { sources: Shared::new(sources), open: Vec::new(), fetching: None }
    }

    /// A table's definition as it is now, with this key or else its own.
    pub(super) fn readable(
        &self,
        source: &str,
        table: &TableName,
        key: &[String],
    ) -> Result<(Origin, Definition), Fault> {
        match self.sources.lock().definition(source, table, key)? {
            (table, Found::Readable(definition)) => match definition.require_index(&table) {
                Ok(()) => Ok((table.at(source), definition)),
                Err(problem) => Err(Fault::Invalid(problem.message.replace("`key`", "`match`"))),
            },
            (table, Found::Missing) => Err(Fault::Invalid(format!("source {source} has no table {table}"))),
            (_, Found::Unreadable(problem)) => Err(Fault::Invalid(problem.message.replace("`key`", "`match`"))),
        }
    }

    /// A lookup's table, with only the columns that it uses.
    pub(super) fn define(&self, source: &str, spec: &Lookup) -> Result<(Origin, Definition), Fault> {
        let key = Vec::from_iter(spec.r#match.values().cloned());
        let (origin, definition) = self.readable(source, &table_of(spec), &key)?;
        let table = TableName::of(&origin);
        let position =
            |name: &String| definition.schema.position(name).ok_or(format!("table {table} has no column {name}"));
        let taken = spec.columns.keys().map(position).collect::<Result<Vec<_>, _>>().map_err(Fault::Invalid)?;
        let narrowed = definition.narrowed(&taken);
        Ok((origin, Definition { cascades: definition.cascades, ..narrowed }))
    }

    /// Gives the id of the lookup's cache.
    pub(super) fn open(&mut self, source: &str, spec: &Lookup) -> Result<usize, Fault> {
        let (origin, definition) = self.define(source, spec)?;
        let is_same = |old: &LookupTable| (&old.origin, &old.spec, &old.definition) == (&origin, spec, &definition);
        if let Some(id) = self.open.iter().position(is_same) {
            return Ok(id);
        }
        let (format, cache) = (RowFormat::new(&origin, &definition.schema), RowCache::new(Matcher::of(&definition)));
        let (spec, wanted) = (spec.clone(), BTreeSet::new());
        self.open.push(LookupTable { origin, definition, format, spec, cache, wanted, row_bytes: 0 });
        Ok(self.open.len() - 1)
    }

    pub(super) fn get(&mut self, id: usize, key: &[u8]) -> Result<Match, Fault> {
        self.open[id].cache.get(key).cloned().ok_or(Fault::NotFetched)
    }

    /// A batch stays whole until the next begins, however small the cache is.
    pub(super) fn trim(&mut self, id: usize) {
        let LookupTable { cache, spec, .. } = &mut self.open[id];
        cache.trim(spec.cache_size.0);
    }

    /// Adds the key to the next batch, unless it is cached. False once that is full.
    pub(super) fn want(&mut self, id: usize, key: &[u8]) -> bool {
        let table = &mut self.open[id];
        if table.cache.get(key).is_none() {
            table.wanted.insert(String::from_utf8_lossy(key).into());
        }
        (table.wanted.len() as u64) < Chunk::rows_that_fit(table.row_bytes, host::limit(KEYS_PER_SELECT) as u32)
    }

    /// Starts to read the batch. Call nothing but [`Self::await_fetch`] until that is true.
    pub fn fetch(&mut self) {
        let batches =
            self.open.iter_mut().enumerate().filter(|(_, table)| !table.wanted.is_empty()).map(|(id, table)| {
                let keys = Vec::from_iter(std::mem::take(&mut table.wanted));
                (id, table.origin.clone(), table.definition.clone(), table.cache.matcher.clone(), keys)
            });
        let (batches, sources) = (Vec::from_iter(batches), self.sources.clone());
        self.fetching = Some(host::spawn("lookups", move || {
            let fetched = batches.into_iter().map(|(id, origin, definition, matcher, keys)| {
                let select =
                    |keys: &[String]| sources.lock().read(&origin, &definition, keys)?.ok_or(Fault::LookupChanged);
                Ok((id, matcher.find_rows(keys, select)?))
            });
            fetched.collect()
        }));
    }

    pub fn is_fetching(&self) -> bool {
        self.fetching.is_some()
    }

    /// False if a batch is still under way after that long.
    pub fn await_fetch(&mut self, patience: Duration) -> Result<bool, Fault> {
        let Some(fetching) = &mut self.fetching else { return Ok(true) };
        let Some(fetched) = host::wait(patience, fetching) else { return Ok(false) };
        self.fetching = None;
        for (id, rows) in fetched.expect("the thread ends with an answer")? {
            let (table, images) =
                (&mut self.open[id], rows.iter().flat_map(|(_, row)| row).map(|(_, image)| image.len()));
            table.row_bytes =
                images.clone().sum::<usize>().checked_div(images.count()).map_or(table.row_bytes, |bytes| bytes as u64);
            rows.into_iter().for_each(|(key, row)| table.cache.insert(key.as_bytes(), row));
        }
        Ok(true)
    }

    /// Forgets these rows of a watched table, or all of them. False while a SELECT might not see their change.
    pub fn invalidate(
        &mut self,
        source: &str,
        watch: &str,
        keys: Option<&[String]>,
        passed: Option<&GtidSet>,
    ) -> Result<bool, Problem> {
        for table in
            self.open.iter_mut().filter(|table| table.origin.source == source && watch_id(&table.spec) == watch)
        {
            // Virtual columns are read under the defaults that the server had when it was first reached.
            if keys.is_none() {
                self.sources.lock().ensure_unchanged(source)?;
            }
            if !self.sources.lock().is_visible(&table.origin, &table.definition, keys.unwrap_or_default(), passed)? {
                return Ok(false);
            }
            match keys {
                Some(keys) => keys.iter().for_each(|key| table.cache.forget_row(key.as_bytes())),
                None => table.cache.clear(),
            }
        }
        Ok(true)
    }

    /// For a caller that does not follow the tables' changes.
    pub fn forget_all(&mut self) {
        self.open.iter_mut().for_each(|table| table.cache.clear());
    }

    /// Trims the caches, and closes idle connections, which the server or a proxy might cut.
    pub fn tidy(&mut self) {
        (0..self.open.len()).for_each(|id| self.trim(id));
        self.sources.lock().disconnect_if_idle();
    }
}
