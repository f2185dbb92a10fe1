//! Lists the documents that a change reaches, so that they are read again.
//!
//! No row of the binlog is written for a table of documents. A job reads each document whole, in one snapshot, so it is
//! a state that the source had. The list is committed with the checkpoint, and a change that can't be listed costs a copy.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use syncline_crds::report::{Problem, Reason};

use super::{
    cascades,
    parts::{self, Route},
    watched_table::{Decoding, WatchedTable},
};
use crate::{
    host,
    model::{Cascade, Document, SessionSettings, TableName},
    mysql::{
        Definitions,
        binlog::rows::{Operation, RowsEvent},
        ddl::Effect,
        start::StartFrom,
    },
    reader::{
        changes::Unlogged,
        context::ReaderContext,
        tables::{CapturedTable, Mapping, Tables},
    },
    state::Lane,
};

#[derive(Default)]
pub struct Documents {
    /// By the captured table.
    watched: BTreeMap<TableName, WatchedDocument>,
    /// By each table that is a part or cascades into one, the captured tables that it concerns.
    concerned: HashMap<TableName, BTreeSet<TableName>>,
}

struct WatchedDocument {
    document: Arc<Document>,
    /// All but the first, which is the captured table.
    parts: Vec<WatchedPart>,
}

struct WatchedPart {
    table: WatchedTable,
    route: Route,
    foreign_cascades: Vec<Cascade>,
}

impl WatchedDocument {
    /// Keeps the definitions that `old` has, since DDL can be compared only with one from before it.
    fn open(document: Arc<Document>, old: Option<Self>, catalog: &mut dyn Definitions) -> Result<Self, Problem> {
        let (mut old, mut parts) = (old.into_iter().flat_map(|old| old.parts), Vec::new());
        for (index, part) in document.parts.iter().enumerate().skip(1) {
            let usage = parts::usage(part);
            let table = match old.next().filter(|old| old.table.usage == usage && old.table.is_readable()) {
                Some(old) => old.table,
                None => WatchedTable::open(usage, catalog)?,
            };
            parts.push(WatchedPart { table, route: Route::of_part(&document, index), foreign_cascades: Vec::new() });
        }
        let mut watched = Self { document, parts };
        watched.sort_cascades();
        Ok(watched)
    }

    fn sort_cascades(&mut self) {
        for (index, part) in (1..).zip(&mut self.parts) {
            part.foreign_cascades = parts::foreign_cascades(&self.document, index, part.table.cascades());
        }
    }
}

impl Documents {
    /// Takes in what the tables' documents are made of now. It must come between a change of that and the next event.
    pub fn follow_shapes(&mut self, context: &mut ReaderContext<'_>, tables: &mut Tables) -> Result<(), Problem> {
        let mut is_changed = false;
        for name in tables.take_reshaped() {
            let old = self.watched.remove(&name);
            is_changed |= old.is_some();
            let is_document = context.capture.entry(&name).is_some_and(|entry| entry.is_document());
            let Some(table) = tables.get_mut(&name).filter(|_| is_document) else { continue };
            let Some(document) = table.document().cloned() else {
                table.ensure_copy(Reason::RowsNotInBinlog, "its documents' changes could not be followed for a time");
                continue;
            };
            self.watched.insert(name, WatchedDocument::open(document, old, context.source.catalog())?);
            is_changed = true;
        }
        if is_changed {
            self.index();
        }
        Ok(())
    }

    fn index(&mut self) {
        self.concerned.clear();
        for (name, watched) in &self.watched {
            for WatchedPart { table, .. } in &watched.parts {
                for followed in table.cascades().iter().map(|cascade| &cascade.parent).chain([&table.usage.table]) {
                    self.concerned.entry(followed.clone()).or_default().insert(name.clone());
                }
            }
        }
    }

    pub fn follows(&self, name: &TableName) -> bool {
        self.concerned.contains_key(name)
    }

    /// For the rows of any table, in so far as it is a child or is looked up.
    pub fn note_rows(
        &mut self,
        context: &mut ReaderContext<'_>,
        tables: &mut Tables,
        event: &RowsEvent,
    ) -> Result<(), Problem> {
        self.follow_shapes(context, tables)?;
        let changed = &event.map.table;
        for name in self.concerned.get(changed).into_iter().flatten() {
            let Some((watched, table)) = self.watched.get_mut(name).zip(tables.get_mut(name)) else { continue };
            let mut is_surprised = false;
            for part in &mut watched.parts {
                if part.table.usage.table == *changed {
                    let may_ask = !table.awaits_copy();
                    let decoding = part.table.decoding(context, &event.map, may_ask)?;
                    is_surprised |= may_ask && decoding.is_none();
                    list(context, table, &part.route, decoding, event)?;
                }
                let from_here = part.foreign_cascades.iter().filter(|cascade| cascade.parent == *changed);
                if let Some(cascade) = from_here.clone().next().filter(|_| event.change != Operation::Insert)
                    && cascades::reaches_any(from_here, event)?
                {
                    cascades::copy(context, table, cascade, &part.table.usage.table);
                }
            }
            if is_surprised {
                tables.refresh(context, name, false)?;
                tables.note_reshaped(name);
            }
        }
        Ok(())
    }

    /// Comes after the statement has had its effect on the captured tables.
    pub fn note_ddl(
        &mut self,
        context: &mut ReaderContext<'_>,
        tables: &mut Tables,
        effect: &Effect,
    ) -> Result<(), Problem> {
        let names = match effect.table() {
            Some(subject) => self.concerned.get(subject).cloned().unwrap_or_default(),
            None => self.watched.keys().filter(|_| effect.redefines_any()).cloned().collect(),
        };
        for name in &names {
            let Some(watched) = self.watched.get_mut(name) else { continue };
            let mut rewritten = None;
            for WatchedPart { table, .. } in &mut watched.parts {
                if table.note_ddl(context, effect)? {
                    rewritten = Some(table.usage.table.clone());
                }
            }
            if let Some((table, part)) = tables.get_mut(name).zip(rewritten) {
                table.recopy(context, Reason::DimensionChanged, &format!("any row of {part} may have changed"));
            }
            if watched.parts.iter().any(|part| part.table.is_subject_of(effect)) {
                tables.refresh(context, name, false)?;
            }
            tables.note_reshaped(name);
        }
        self.follow_shapes(context, tables)
    }

    pub fn note_unlogged(&self, context: &ReaderContext<'_>, tables: &mut Tables, unlogged: &Unlogged, cause: &str) {
        self.copy_where(context, tables, Reason::RowsNotInBinlog, cause, |part| part.is_touched_by(unlogged));
    }

    /// For when these of the server's defaults have changed.
    pub fn note_defaults(&self, context: &ReaderContext<'_>, tables: &mut Tables, changed: SessionSettings) {
        let cause = "a virtual column depends on a default that changed";
        self.copy_where(context, tables, Reason::ServerDefaultsChanged, cause, |part| part.depends_on(changed));
    }

    fn copy_where(
        &self,
        context: &ReaderContext<'_>,
        tables: &mut Tables,
        reason: Reason,
        cause: &str,
        is_changed: impl Fn(&WatchedTable) -> bool,
    ) {
        for (name, watched) in &self.watched {
            if watched.parts.iter().any(|part| is_changed(&part.table))
                && tables.get_mut(name).is_some_and(|table| table.ensure_copy(reason.clone(), cause))
            {
                context.status.warn(reason.clone(), format!("{cause}: copying {name} again"));
            }
        }
    }
}

/// For the rows of a table of documents. `dependence` is what its virtual columns depend on.
pub fn note_own_rows(
    context: &ReaderContext<'_>,
    table: &mut CapturedTable,
    event: &RowsEvent,
    Mapping { map, plan, .. }: &Mapping,
    dependence: SessionSettings,
) -> Result<(), Problem> {
    let Some(document) = table.document().cloned() else { return Ok(()) };
    let (top, mut listed) = (&document.parts[0].definition, Vec::new());
    let mut is_complete = false;
    if let Some((plan, definition)) = plan.as_ref().zip(table.definition()) {
        // The document has its columns in the table's order.
        let mut own = definition.schema.columns.iter().enumerate();
        let used = top.schema.columns.iter().map(|used| Some(own.find(|(_, column)| column.name == used.name)?.0));
        let used = used.collect::<Option<Vec<_>>>().filter(|_| dependence == SessionSettings::default());
        let (route, decoding) =
            (Route::of_key(definition.key_names()), Decoding { map, plan, definition, used: used.as_deref() });
        is_complete = route.follow(&decoding, event, |_, key| listed.push(key.to_owned()))?;
    }
    if let Some(since) = change_time(context, table) {
        listed.iter().for_each(|key| table.list_document(context, &Lane::Changed, key, since));
        copy_unless(is_complete, context, table, event);
    }
    Ok(())
}

fn list(
    context: &ReaderContext<'_>,
    table: &mut CapturedTable,
    route: &Route,
    decoding: Option<Decoding<'_>>,
    event: &RowsEvent,
) -> Result<(), Problem> {
    let Some(since) = change_time(context, table) else { return Ok(()) };
    let is_complete = match decoding {
        Some(decoding) => {
            route.follow(&decoding, event, |lane, value| table.list_document(context, lane, value, since))?
        }
        None => false,
    };
    copy_unless(is_complete, context, table, event);
    Ok(())
}

/// By our clock. `None` once a source that is only copied has copied the table, or steady changes would keep it going.
fn change_time(context: &ReaderContext<'_>, table: &CapturedTable) -> Option<u64> {
    let (offset, now) = (context.source.facts().clock_offset_micros, host::now_micros());
    let committed = context.cursor.transaction.as_ref().map(|open| open.committed_micros.saturating_add_signed(offset));
    (context.start_from != StartFrom::SnapshotOnly || table.reads.copy.is_some())
        .then(|| committed.unwrap_or(now).min(now))
}

fn copy_unless(is_listed: bool, context: &ReaderContext<'_>, table: &mut CapturedTable, event: &RowsEvent) {
    if is_listed {
        return;
    }
    let cause = format!("the binlog does not say which documents some changed rows of {} were in", event.map.table);
    if table.ensure_copy(Reason::RowsNotInBinlog, &cause) && table.problem.is_none() {
        let name = TableName::of(&table.state.origin);
        context.status.warn(Reason::RowsNotInBinlog, format!("{cause}: copying {name} again"));
    }
}
