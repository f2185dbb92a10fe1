//! Keeps each captured table's definition in step with the reader's place in the binlog.
//!
//! A row is never decoded with a definition from another point in time. The catalog's is taken only if no later DDL
//! for the table lies in the binlog. Otherwise the table is unsettled: its rows are decoded by their own map if that
//! has full metadata, and if not they are passed over and the table is copied once it is settled again.

use std::{sync::Arc, time::Instant};

use syncline_crds::report::Problem;

use super::Session;
use crate::{
    log::state::{Action, Change, Current, Entry},
    reader::{
        copy::{Order, SNAPSHOT, Work},
        table::{Mapping, Table},
        table_state::{TableState, TableWork},
    },
    source::{
        TableName,
        binlog::{
            plan::Plan,
            table_map::{RawMap, TableMap},
        },
        catalog::Found,
        ddl::{Alteration, Effect},
        definition::Definition,
    },
};

const SCHEMA_CHANGED: &str = "SchemaChanged";
const MAX_IGNORED: usize = 100_000;

impl Session<'_> {
    pub(super) fn table_names(&self) -> Vec<TableName> {
        self.tables.keys().cloned().collect()
    }

    pub(super) fn capture_new_tables(&mut self, first_copy: Option<Order>) -> Result<(), Problem> {
        for name in self.catalog.tables()? {
            if !self.tables.contains_key(&name) {
                self.capture_table(&name, first_copy.clone())?;
            }
        }
        Ok(())
    }

    /// Starts to follow a table, if the manifest asks for it.
    pub(super) fn capture_table(&mut self, name: &TableName, first_copy: Option<Order>) -> Result<(), Problem> {
        let Some(entry) = self.capture.entry(name) else {
            if self.ignored.len() >= MAX_IGNORED {
                self.ignored.clear();
            }
            self.ignored.insert(name.clone());
            return Ok(());
        };
        let state = TableState {
            origin: name.at(&self.checkpoint.source),
            target: entry.target(&name.database, &name.table),
            merged: false,
            chosen_key: entry.key.clone(),
            defined: None,
            is_settled: false,
            dropped_columns: Default::default(),
            shape: None,
            layouts: Default::default(),
        };
        let mut table = Table::new(state, Work::default());
        table.state.edit();
        if let Some(order) = first_copy {
            table.work.edit().order(order);
        }
        self.tables.insert(name.clone(), table);
        self.refresh(name, true).map(drop)
    }

    /// Stops following a table. Its targets stay as they are.
    pub(super) fn release(&mut self, name: &TableName) {
        if let Some(id) = self.tables.remove(name).map(|table| table.state.id()) {
            for change in
                [Change::remove::<Current>(&id), Change::remove::<TableState>(&id), Change::remove::<TableWork>(&id)]
            {
                self.output.change(change);
            }
        }
    }

    pub(super) fn apply_ddl(&mut self, effect: &Effect) -> Result<(), Problem> {
        match effect {
            Effect::Create(name) | Effect::Replace(name) if !self.tables.contains_key(name) => {
                self.capture_table(name, Some(Order::for_all(SNAPSHOT)))?;
            }
            Effect::Create(name) if !self.tables[name].state.is_settled => drop(self.refresh(name, true)?),
            Effect::Create(_) => {}
            Effect::Replace(name) => {
                self.recopy(name, "TableReplaced");
                self.refresh(name, true)?;
            }
            Effect::Alter(name, alteration) => self.alter(name, alteration)?,
            Effect::Truncate(name) => self.sweep_all(name, "Truncated")?,
            Effect::Drop { table, renamed_to } => self.drop_table(table, renamed_to.as_ref())?,
            Effect::DropDatabase(database) => {
                for name in self.table_names().iter().filter(|name| name.database == *database) {
                    self.drop_table(name, None)?;
                }
            }
        }
        for child in self.parents.children_touched_by(effect) {
            self.refresh(&child, false)?;
        }
        self.find_parents();
        Ok(())
    }

    fn alter(&mut self, name: &TableName, alteration: &Alteration) -> Result<(), Problem> {
        let Some(table) = self.tables.get_mut(name) else { return Ok(()) };
        let dropped_columns = &mut table.state.edit().dropped_columns;
        dropped_columns.extend(alteration.dropped.iter().cloned());
        let readded = alteration.added.iter().filter(|column| dropped_columns.remove(*column)).count();
        let was_settled = table.state.is_settled;
        if alteration.needs_comparing {
            // The key's collation, and with it the meaning of a range, may be what changed.
            table.work.edit().start_over();
        }
        let is_compared = self.refresh(name, alteration.touches_columns)? && was_settled;
        if alteration.rewrites_rows || readded > 0 || (alteration.needs_comparing && !is_compared) {
            self.recopy(name, SCHEMA_CHANGED);
        }
        Ok(())
    }

    pub(super) fn recopy(&mut self, name: &TableName, reason: &str) {
        let Some(table) = self.tables.get_mut(name) else { return };
        table.work.edit().start_over();
        table.jobs.abandon();
        if table.owe_copy(reason) {
            self.announce(
                false,
                reason,
                format!("table {name} is copied again, since its rows may have changed with no row events"),
            );
        }
    }

    fn sweep_all(&mut self, name: &TableName, reason: &str) -> Result<(), Problem> {
        let Some(table) = self.tables.get_mut(name) else { return Ok(()) };
        table.jobs.abandon();
        let Some(epoch) = table.epoch() else { return Ok(()) };
        let (origin, older_than) = (table.state.origin.clone(), self.output.reserve_version());
        self.raise_barrier(Vec::new(), Action::Sweep { origin, epoch, older_than, reason: reason.into() })
    }

    fn drop_table(&mut self, name: &TableName, renamed_to: Option<&TableName>) -> Result<(), Problem> {
        let Some(table) = self.tables.get(name) else { return Ok(()) };
        let (origin, epoch) = (table.state.origin.clone(), table.epoch());
        let new_target = renamed_to.and_then(|to| Some(self.capture.entry(to)?.target(&to.database, &to.table)));
        if new_target.as_ref() == Some(&table.state.target) {
            // Its rows come back under the new name, and would be in the target twice.
            self.sweep_all(name, "Renamed")?;
        } else if let Some(epoch) = epoch {
            self.raise_barrier(Vec::new(), Action::Drop { origin, epoch })?;
            self.announce(false, "TableDropped", format!("table {name} was dropped or renamed"));
        }
        self.release(name);
        Ok(())
    }

    /// Takes the catalog's definition if it is the one in force here, and says whether it was. `is_outdated` means
    /// that the present one is not.
    pub(super) fn refresh(&mut self, name: &TableName, is_outdated: bool) -> Result<bool, Problem> {
        let Some(table) = self.tables.get_mut(name) else { return Ok(false) };
        table.forget_derived();
        table.retry_later();
        let lookup = self.catalog.look_up(name, &table.state.chosen_key)?;
        self.lookahead.read(&self.server, &self.checkpoint.position, self.last_ddl.as_ref(), &lookup.head)?;
        if self.lookahead.redefines(name) {
            let state = table.state.edit();
            state.is_settled &= !is_outdated;
            state
                .defined
                .iter_mut()
                .flat_map(|(_, it)| &mut it.cascades)
                .for_each(|cascade| cascade.forget_parent_columns());
            table.problem.take_if(|_| is_outdated);
            return Ok(false);
        }
        match lookup.found {
            Found::Readable(mut definition) => {
                let moved_on =
                    definition.cascades.iter_mut().filter(|cascade| self.lookahead.redefines(&cascade.parent));
                moved_on.for_each(|cascade| cascade.forget_parent_columns());
                self.adopt(name, definition)?;
            }
            Found::Unreadable(problem) => self.stop_table(name, problem),
            Found::Missing => self.drop_table(name, None)?,
        }
        Ok(self.tables.get(name).is_some_and(|table| table.state.is_settled))
    }

    pub(super) fn stop_table(&mut self, name: &TableName, problem: Problem) {
        let Some(table) = self.tables.get_mut(name) else { return };
        crate::reader::set_problem(&mut table.problem, Some(problem));
        table.forget_derived();
        table.retry_later();
        if table.state.is_settled {
            table.state.edit().is_settled = false;
        }
    }

    /// Makes this the definition in force, under a new epoch if loaders would see a difference.
    pub(super) fn adopt(&mut self, name: &TableName, definition: Definition) -> Result<(), Problem> {
        let Some(table) = self.tables.get(name) else { return Ok(()) };
        let old = table.definition().cloned();
        let merged = if old.is_some() { Ok(table.state.merged) } else { self.join_target(&table.state)? };
        let (merged, shaping) = match (merged, self.shaping(name, &definition)?) {
            (Ok(merged), Ok(shaping)) => (merged, shaping),
            (Err(problem), _) | (_, Err(problem)) => {
                self.stop_table(name, problem);
                return Ok(());
            }
        };
        let Some(table) = self.tables.get_mut(name) else { return Ok(()) };
        table.problem = None;
        let state = table.state.edit();
        (state.merged, state.is_settled) = (merged, definition.index.is_some());
        if old.as_ref().is_some_and(|old| definition.index.is_some() && old.index != definition.index) {
            table.work.edit().start_over();
        }
        let changes_rows = old.is_some_and(|old| old.changes_rows_into(&definition));
        self.reshape(name, definition, shaping)?;
        if changes_rows {
            self.recopy(name, SCHEMA_CHANGED);
        }
        Ok(())
    }

    /// Whether the table's target is merged, or why the table can't have it.
    fn join_target(&self, joining: &TableState) -> Result<Result<bool, Problem>, Problem> {
        let shares = |other: &&TableState| {
            other.target == joining.target && other.origin != joining.origin && other.defined.is_some()
        };
        if let Some(own) = self.tables.values().map(|table| &*table.state).find(shares) {
            return Ok(self.capture.join(joining, Some(own)));
        }
        let mut others = Vec::new();
        for source in self.capture.0.sources.iter().filter(|source| source.name != joining.origin.source) {
            others.extend(self.context.topics.state.list::<TableState>(&format!("{}/", source.name))?);
        }
        Ok(self.capture.join(joining, others.iter().find(shares)))
    }

    /// How to read the rows that come with this map. `None` if they can't even be told apart.
    pub(super) fn mapping(&mut self, raw: &Arc<RawMap>) -> Result<Option<Arc<Mapping>>, Problem> {
        let name = &raw.table;
        let known = self.tables.get(name).and_then(|table| table.mapping.as_ref());
        if let Some(known) = known.filter(|known| Arc::ptr_eq(&known.raw, raw) || known.raw == *raw) {
            return Ok(Some(known.clone()));
        }
        let map = match TableMap::parse(raw) {
            Ok(map) => map,
            Err(cause) => {
                self.stop_table(
                    name,
                    Problem::stalled("UnsupportedType", format!("table {name} can't be read: {cause}. Exclude it")),
                );
                return Ok(None);
            }
        };
        let plan = self.plan(name, &map)?;
        let mapping = Arc::new(Mapping { raw: raw.clone(), map, plan });
        self.tables.entry(name.clone()).and_modify(|table| table.mapping = Some(mapping.clone()));
        Ok(Some(mapping))
    }

    fn plan(&mut self, name: &TableName, map: &TableMap) -> Result<Option<Plan>, Problem> {
        let server = self.server.clone();
        for charset in map.label_charsets(&server.charsets) {
            self.catalog.charset(charset)?;
        }
        let fits = |table: &Table| table.definition().is_some_and(|definition| map.fits(&server.charsets, definition));
        if self.tables.get(name).is_some_and(|table| table.state.is_settled && !fits(table)) {
            // The table was changed with the binlog turned off.
            self.recopy(name, SCHEMA_CHANGED);
            self.refresh(name, true)?;
        }
        let Some(table) = self.tables.get(name).filter(|table| table.problem.is_none()) else { return Ok(None) };
        if !table.state.is_settled {
            let known_key = table.definition().map(Definition::key_names).filter(|_| map.primary_key.is_empty());
            let key =
                Some(table.state.chosen_key.clone()).filter(|key| !key.is_empty()).or(known_key).unwrap_or_default();
            let Some(mut definition) = map.definition(&server.charsets, &key) else { return Ok(None) };
            definition.cascades = table.definition().map(|old| old.cascades.clone()).unwrap_or_default();
            self.adopt(name, definition)?;
        }
        let Some(table) = self.tables.get(name).filter(|table| table.problem.is_none() && fits(table)) else {
            return Ok(None);
        };
        let Some(definition) = table.definition() else { return Ok(None) };
        Ok(Some(Plan::new(&table.state.origin, map, definition, self.catalog.charsets(definition)?)))
    }

    /// Looks again at what may have been mended without DDL: a privilege, or a conflict with another source.
    pub(super) fn retry_tables(&mut self) -> Result<(), Problem> {
        if self.transaction.is_some() || self.is_behind() {
            return Ok(());
        }
        let now = Instant::now();
        let is_due = |(_, table): &(&TableName, &Table)| !table.state.is_settled && now >= table.retry_at;
        let due: Vec<_> = self.tables.iter().filter(is_due).map(|(name, _)| name.clone()).collect();
        for name in &due {
            self.refresh(name, true)?;
        }
        if self.progress.is_time_to_list_tables() {
            self.capture_new_tables(Some(Order::for_all(SNAPSHOT)))?;
        } else if due.is_empty() {
            return Ok(());
        }
        self.find_parents();
        Ok(())
    }
}
