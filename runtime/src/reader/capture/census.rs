//! Which of the names in a manifest's rules some table has, or has had. A name that none has is a typo.
//!
//! An empty census knows no name, so one is taken only when a table alone can't answer for its rules.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use syncline_crds::{NameCase, SyncPipelineSpec, Table, report::Problem};

use super::{
    Capture,
    naming::{added_columns, named_columns, published_name},
};
use crate::{
    model::{TableName, lower},
    mysql::Definitions,
    state::NameHistory,
};

#[derive(Default)]
pub struct Census {
    /// By a list's path and an entry's index, the columns of the tables that follow the entry. In lower case.
    columns: HashMap<(String, usize), HashSet<String>>,
    /// The patterns in `exclude` that match a table.
    exclusions: HashSet<String>,
}

impl Census {
    /// Adds the tables that a server has now.
    pub fn add_catalog(&mut self, spec: &SyncPipelineSpec, catalog: &mut dyn Definitions) -> Result<(), Problem> {
        let lists = spec.table_lists();
        let names = lists.iter().flat_map(|list| list.entries.iter()).flat_map(|entry| named_columns(&entry.columns));
        let names: BTreeSet<_> = names.cloned().collect();
        let mut tables: BTreeMap<_, _> = catalog.tables()?.into_iter().map(|table| (table, Vec::new())).collect();
        for (table, column) in catalog.columns_named(names.into_iter().collect())? {
            tables.entry(table).and_modify(|columns| columns.push(lower(&column)));
        }
        self.add(Capture(spec, catalog.name_case()), tables);
        Ok(())
    }

    /// Adds tables that readers have recorded, which may be gone, or on a server that we don't know.
    pub fn add_histories<'h>(&mut self, spec: &SyncPipelineSpec, histories: impl Iterator<Item = &'h NameHistory>) {
        let tables = histories.map(|history| (TableName::of(&history.origin), history.names().cloned().collect()));
        let is_captured = |(name, _): &(TableName, _)| Capture(spec, NameCase::Exact).entry(name).is_some();
        let (exact, folded): (Vec<_>, Vec<_>) = tables.partition(is_captured);
        self.add(Capture(spec, NameCase::Exact), exact);
        self.add(Capture(spec, NameCase::Folded), folded);
    }

    pub(super) fn add(&mut self, capture: Capture<'_>, tables: impl IntoIterator<Item = (TableName, Vec<String>)>) {
        let lists = capture.0.table_lists();
        for (name, mut columns) in tables {
            let exclusions = lists.iter().flat_map(|list| list.entries.iter()).flat_map(Table::exclusions);
            self.exclusions
                .extend(exclusions.filter(|pattern| name.fits(*pattern, capture.1)).map(|pattern| pattern.text.into()));
            let Some(entry) = capture.entry(&name) else { continue };
            columns.extend(added_columns(entry));
            for list in &lists {
                let Some(index) = capture.position(list, &name) else { continue };
                let named =
                    |column: &String| list.sink.map_or_else(|| column.clone(), |_| published_name(entry, column));
                self.columns.entry((list.path.clone(), index)).or_default().extend(columns.iter().map(named));
            }
        }
    }

    /// `None` if no table follows the entry.
    pub(super) fn columns(&self, list: &str, index: usize) -> Option<&HashSet<String>> {
        self.columns.get(&(list.to_owned(), index))
    }

    pub(super) fn excludes_any(&self, pattern: &str) -> bool {
        self.exclusions.contains(pattern)
    }
}
