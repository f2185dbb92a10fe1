//! Follows the tables that lookups read, and tells the readers that use them which rows have changed.
//!
//! It says so through the state topic, in the transaction of its checkpoint, so no change is missed across restarts.

use std::collections::BTreeSet;

use syncline_crds::{Lookup, report::Problem};

use super::{
    cascades,
    watched_table::{Usage, WatchedTable},
};
use crate::{
    host,
    model::{SessionSettings, table_of},
    mysql::{
        binlog::rows::{Operation, RowsEvent},
        ddl::Effect,
    },
    reader::{changes::Unlogged, context::ReaderContext},
    state::{LookupChange, cached_lookups, watch_id},
};

/// How many bytes of keys one announcement has.
const PAGE_BYTES: usize = 64 << 10;
/// So many pages are worth a commit of their own.
const PAGES_PER_COMMIT: usize = 10;
/// More announcements than this are merged. If their keys fill half as many, every row counts as changed.
const MAX_UNTAKEN: usize = 200;

pub struct Watches(Vec<Watch>);

struct Watch {
    lookup: Lookup,
    table: WatchedTable,
    /// Since the last commit. `None` for all.
    changed: Option<BTreeSet<String>>,
    changed_bytes: usize,
    /// The announcements that were merged into others, and that the view may still show.
    merged: BTreeSet<u64>,
}

impl Watch {
    fn has_changes(&self) -> bool {
        self.changed.as_ref().is_none_or(|keys| !keys.is_empty())
    }

    /// Gives the changed keys in pages, or `None` for all. They take in earlier announcements if too many wait.
    fn merge(&mut self, context: &mut ReaderContext<'_>, prefix: &str) -> Result<Option<Vec<Vec<String>>>, Problem> {
        let (state, most, mut keys) = (&context.topics.state, host::limit(MAX_UNTAKEN), self.changed.clone());
        let mut untaken = Vec::new();
        if state.count::<LookupChange>(prefix) > most {
            untaken = state.list::<LookupChange>(prefix)?;
            untaken.retain(|old| !self.merged.contains(&old.id));
        }
        if untaken.len() <= most {
            return Ok(keys.map(into_pages));
        }
        let watch = watch_id(&self.lookup);
        for old in untaken.into_iter().filter(|old| old.watch == watch) {
            context.publisher.remove(&old);
            self.merged.insert(old.id);
            keys = keys.zip(old.keys).map(|(mut keys, old)| {
                keys.extend(old);
                keys
            });
        }
        while self.merged.len() > 10 * MAX_UNTAKEN {
            self.merged.pop_first();
        }
        Ok(keys.map(into_pages).filter(|pages| pages.len() <= most / 2))
    }

    fn note_rows(&mut self, context: &mut ReaderContext<'_>, event: &RowsEvent) -> Result<(), Problem> {
        let decoding = self.table.decoding(context, &event.map, self.changed.is_some())?;
        let Some((decoding, changed)) = decoding.zip(self.changed.as_mut()) else {
            self.changed = None;
            return Ok(());
        };
        let mut rows = event.rows(decoding.map)?;
        while rows.advance()? {
            if decoding.is_idle_update(event.change, &rows) {
                continue;
            }
            for image in [&rows.before, &rows.after].into_iter().filter(|image| !image.is_empty()) {
                let mut key = Vec::new();
                if decoding.plan.key(&mut key, image, &rows.before).is_err() {
                    self.changed = None;
                    return Ok(());
                }
                let bytes = key.len();
                self.changed_bytes += if changed.insert(String::from_utf8_lossy(&key).into()) { bytes } else { 0 };
            }
        }
        Ok(())
    }
}

impl Watches {
    pub fn begin(context: &mut ReaderContext<'_>) -> Result<Self, Problem> {
        let (mut watches, watched) = (Vec::new(), &mut context.cursor.checkpoint.watched);
        watched.clear();
        for lookup in context.capture.0.tables.iter().flat_map(cached_lookups) {
            if lookup.source.as_ref().is_none_or(|source| *source == context.spec.name)
                && watched.insert(watch_id(lookup))
            {
                let usage = Usage {
                    table: table_of(lookup).stored(context.capture.1),
                    key: lookup.r#match.values().cloned().collect(),
                    columns: lookup.columns.keys().cloned().collect(),
                };
                watches.push(Watch {
                    lookup: lookup.clone(),
                    table: WatchedTable::open(usage, context.source.catalog())?,
                    changed: Some(BTreeSet::new()),
                    changed_bytes: 0,
                    merged: BTreeSet::new(),
                });
            }
        }
        Ok(Self(watches))
    }

    pub fn note_rows(&mut self, context: &mut ReaderContext<'_>, event: &RowsEvent) -> Result<(), Problem> {
        let name = &event.map.table;
        for watch in &mut self.0 {
            if watch.table.usage.table == *name {
                watch.note_rows(context, event)?;
            }
            let from_here = watch.table.cascades().iter().filter(|cascade| cascade.parent == *name);
            let may_cascade =
                event.change != Operation::Insert && watch.changed.is_some() && from_here.clone().next().is_some();
            if may_cascade && cascades::reaches_any(from_here, event)? {
                watch.changed = None;
            }
        }
        Ok(())
    }

    pub fn note_ddl(&mut self, context: &mut ReaderContext<'_>, effect: &Effect) -> Result<(), Problem> {
        for watch in &mut self.0 {
            if watch.table.note_ddl(context, effect)? {
                watch.changed = None;
            }
        }
        Ok(())
    }

    /// For when these of the server's defaults have changed.
    pub fn note_defaults(&mut self, changed: SessionSettings) {
        let affected = self.0.iter_mut().filter(|watch| watch.table.depends_on(changed));
        affected.for_each(|watch| watch.changed = None);
    }

    pub fn note_unlogged(&mut self, unlogged: &Unlogged) {
        let touched = self.0.iter_mut().filter(|watch| watch.table.is_touched_by(unlogged));
        touched.for_each(|watch| watch.changed = None);
    }

    pub fn has_changes(&self) -> bool {
        self.0.iter().any(Watch::has_changes)
    }

    pub fn is_full(&self) -> bool {
        self.0.iter().any(|watch| watch.changed_bytes > PAGES_PER_COMMIT * host::limit(PAGE_BYTES))
    }

    /// Adds the changes since the last commit to the coming one.
    pub fn announce(&mut self, context: &mut ReaderContext<'_>) -> Result<(), Problem> {
        let (source, sources) = (&context.spec.name, &context.capture.0.sources);
        for watch in self.0.iter_mut().filter(|watch| watch.has_changes()) {
            let is_shared = watch.lookup.source.is_some();
            for reader in sources.iter().filter(|reader| is_shared || reader.name == *source) {
                let pages = watch.merge(context, &format!("{}/{source}/", reader.name))?;
                for keys in pages.map_or(vec![None], |pages| pages.into_iter().map(Some).collect()) {
                    let change = LookupChange {
                        reader: reader.name.clone(),
                        source: source.clone(),
                        id: context.publisher.reserve_version(),
                        watch: watch_id(&watch.lookup),
                        keys,
                        passed: context.cursor.passed_gtids(),
                    };
                    context.publisher.put(&change);
                }
            }
            (watch.changed, watch.changed_bytes) = (Some(BTreeSet::new()), 0);
        }
        Ok(())
    }
}

fn into_pages(keys: BTreeSet<String>) -> Vec<Vec<String>> {
    let (mut pages, mut room) = (Vec::<Vec<String>>::new(), 0_usize);
    for key in keys {
        if room < key.len() {
            pages.push(Vec::new());
            room = host::limit(PAGE_BYTES);
        }
        room = room.saturating_sub(key.len());
        pages.last_mut().expect("there was no room at first").push(key);
    }
    pages
}
