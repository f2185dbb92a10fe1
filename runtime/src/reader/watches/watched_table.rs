//! A table whose rows are part of a captured table's: one that is looked up, or a child.
//!
//! Its rows are decoded by its definition as it is now. Where that could mislead, DDL lies ahead in the binlog, and makes
//! every row count as changed.

use std::sync::Arc;

use syncline_crds::{report::Problem, same_column};

use crate::{
    model::{Alteration, Cascade, Definition, Details, FilePosition, Found, SessionSettings, TableName, lower},
    mysql::{
        Definitions, Described,
        binlog::{
            plan::RowPlan,
            rows::{Field, Operation, RowCursor},
            table_map::{RawMap, TableMap},
        },
        ddl::Effect,
    },
    reader::{changes::Unlogged, context::ReaderContext},
};

/// What is used of a table.
#[derive(Clone, PartialEq)]
pub struct Usage {
    pub table: TableName,
    pub key: Vec<String>,
    pub columns: Vec<String>,
}

pub struct WatchedTable {
    pub usage: Usage,
    /// `None` if it can't be read.
    definition: Option<Definition>,
    details: Details,
    /// Where the binlog ended when the definition was read.
    defined_at: Option<FilePosition>,
    /// The settings that the used columns may depend on.
    dependence: SessionSettings,
    last_map: Option<(Arc<RawMap>, TableMap, Option<RowPlan>)>,
    /// Where the key and the used columns are in the definition.
    used: Vec<usize>,
}

/// How to read the rows of one event.
pub struct Decoding<'a> {
    pub map: &'a TableMap,
    pub plan: &'a RowPlan,
    pub definition: &'a Definition,
    /// The columns whose change matters. `None` if any update does: the writer may see no change in a virtual column
    /// where a default session does.
    pub used: Option<&'a [usize]>,
}

impl Decoding<'_> {
    pub fn is_idle_update(&self, change: Operation, row: &RowCursor<'_>) -> bool {
        self.used.is_some_and(|used| keeps(used, change, row))
    }
}

/// Whether this is an update that leaves those columns as they were.
pub fn keeps(columns: &[usize], change: Operation, row: &RowCursor<'_>) -> bool {
    let is_same = |column: &usize| row.after[*column] == Field::Absent || row.after[*column] == row.before[*column];
    change == Operation::Update && columns.iter().all(is_same)
}

impl WatchedTable {
    pub fn open(usage: Usage, catalog: &mut dyn Definitions) -> Result<Self, Problem> {
        let (definition, details, defined_at, dependence, last_map, used) = Default::default();
        let mut table = Self { usage, definition, details, defined_at, dependence, last_map, used };
        table.define(catalog).map(|()| table)
    }

    fn define(&mut self, catalog: &mut dyn Definitions) -> Result<(), Problem> {
        let Usage { table, key, columns } = &self.usage;
        let Described { head, found, details, .. } = catalog.look_up(table, key)?;
        let takes_generated = details.inputs().any(|(column, _)| columns.iter().any(|name| same_column(name, column)));
        self.dependence = if takes_generated { catalog.dependence(table)? } else { SessionSettings::default() };
        self.definition = if let Found::Readable(definition) = found { Some(definition) } else { None };
        self.definition.take_if(|definition| definition.is_unindexed());
        (self.details, self.defined_at, self.last_map) = (details, Some(head.file), None);
        let positions = |Definition { schema, .. }: &Definition| {
            key.iter().chain(columns).filter_map(|name| schema.position(name)).collect()
        };
        self.used = self.definition.as_ref().map(positions).unwrap_or_default();
        Ok(())
    }

    pub fn cascades(&self) -> &[Cascade] {
        self.definition.as_ref().map_or(&[], |definition| &definition.cascades)
    }

    pub fn is_readable(&self) -> bool {
        self.definition.is_some()
    }

    /// With only the used columns.
    fn narrowed(&self) -> Option<Definition> {
        self.definition.as_ref().map(|definition| definition.narrowed(&self.used))
    }

    /// Whether the statement that ends there leaves those columns as they were, and their changes so far were understood.
    fn keeps_rows_through(&self, alteration: &Alteration, end: Option<&FilePosition>) -> bool {
        let (Alteration { added, dropped, modified, .. }, Some(used)) = (alteration, self.narrowed()) else {
            return false;
        };
        let is_taken =
            |name: &str| self.usage.columns.iter().chain(&self.usage.key).any(|used| lower(used) == lower(name));
        let takes_generated = self.details.inputs().any(|(column, _)| is_taken(column));
        let is_used = |name: &String| {
            is_taken(name) || (takes_generated && self.details.inputs().any(|(_, input)| input == name))
        };
        let has_dates = takes_generated || used.schema.columns.iter().any(|column| column.kind.is_date());
        // MySQL allows no clause that removes rows beside one that adds a column.
        let may_rewrite = (alteration.rewrites_rows && added.is_empty())
            || alteration.converts
            || !alteration.renamed.is_empty()
            || (alteration.resets_odd_dates && has_dates)
            || added.iter().chain(dropped).chain(modified).any(is_used)
            || self.details.hidden_change(alteration, &used).is_some();
        // A definition from after the statement has nothing to be compared with, and may have misread the rows before
        // it, unless those were too narrow to fit.
        let only_adds =
            !added.is_empty() && dropped.is_empty() && modified.is_empty() && alteration.dropped_indexes.is_empty();
        let is_understood = self.defined_at.as_ref() < end
            || (only_adds && !alteration.is_lax)
            || !(alteration.touches_columns || alteration.needs_comparing);
        !may_rewrite && is_understood
    }

    /// `None` if rows with this map can't be read. `may_ask` allows a new look at its definition.
    pub fn decoding(
        &mut self,
        context: &mut ReaderContext<'_>,
        raw: &Arc<RawMap>,
        may_ask: bool,
    ) -> Result<Option<Decoding<'_>>, Problem> {
        if self.definition.is_none() && may_ask {
            // It may have become readable with no DDL, by a grant.
            self.define(context.source.catalog())?;
        }
        self.last_map.take_if(|(known, ..)| !Arc::ptr_eq(known, raw) && known != raw);
        if self.last_map.is_none()
            && let Ok(mut map) = TableMap::parse(raw)
        {
            let (origin, catalog) = (context.origin(&self.usage.table), context.source.catalog());
            let plan = match self.definition.as_ref().filter(|definition| map.fits(&catalog.collations(), definition)) {
                Some(definition) => {
                    map.project(definition);
                    Some(RowPlan::new(&origin, &map, definition, catalog.charsets(definition)?))
                }
                None => None,
            };
            self.last_map = Some((raw.clone(), map, plan));
        }
        if may_ask && self.is_readable() && matches!(self.last_map, Some((.., None))) {
            // It may have been altered with the binlog turned off.
            return self.define(context.source.catalog()).map(|()| None);
        }
        let (Some((_, map, Some(plan))), Some(definition)) = (&self.last_map, &self.definition) else {
            return Ok(None);
        };
        let used = (self.dependence == SessionSettings::default()).then_some(&self.used[..]);
        Ok(Some(Decoding { map, plan, definition, used }))
    }

    pub fn is_subject_of(&self, effect: &Effect) -> bool {
        effect.table() == Some(&self.usage.table) || effect.redefines(&self.usage.table)
    }

    /// True if any row may have changed.
    pub fn note_ddl(&mut self, context: &mut ReaderContext<'_>, effect: &Effect) -> Result<bool, Problem> {
        if !self.is_subject_of(effect) {
            if self.cascades().iter().any(|cascade| effect.table() == Some(&cascade.parent)) {
                self.define(context.source.catalog())?;
            }
            return Ok(false);
        }
        let keeps_rows = match effect {
            Effect::Alter(_, alteration) => self.keeps_rows_through(alteration, context.cursor.last_ddl.as_ref()),
            // Applications say CREATE TABLE IF NOT EXISTS at every start. A table that is really new has no rows.
            Effect::Create(_) => true,
            _ => false,
        };
        let (details, used) = (self.details.clone(), self.narrowed());
        self.define(context.source.catalog())?;
        // It may have another engine, or have lost the key that is matched on.
        let is_same = used == self.narrowed()
            && used.is_some_and(|used| details.change_into(&used, &self.details, &used).is_none());
        Ok(!(keeps_rows && is_same))
    }

    /// Whether the used columns may depend on these of the server's defaults.
    pub fn depends_on(&self, settings: SessionSettings) -> bool {
        self.dependence.among(settings) != SessionSettings::default()
    }

    pub fn is_touched_by(&self, unlogged: &Unlogged) -> bool {
        unlogged.touches(&self.usage.table, self.definition.as_ref())
    }
}
