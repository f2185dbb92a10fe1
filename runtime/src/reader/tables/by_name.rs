//! The captured tables, with lists that spare a job or a commit a search through all of them.
//!
//! Every way to change a table notes that it may have changed, so the lists never miss one.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::{Deref, DerefMut},
};

use super::CapturedTable;
use crate::{model::TableName, state::StateUpdate};

#[derive(Default)]
pub struct ByName {
    tables: BTreeMap<TableName, CapturedTable>,
    /// By target, which a table keeps for as long as it is captured.
    by_target: BTreeMap<String, BTreeSet<TableName>>,
    /// Since the lists below were made: those that may have changed, or that any may have.
    touched: BTreeSet<TableName>,
    is_any_touched: bool,
    unsaved: BTreeSet<TableName>,
    /// Those that have keys or stale rows to read.
    listing: BTreeSet<TableName>,
    copying: BTreeSet<TableName>,
}

impl Deref for ByName {
    type Target = BTreeMap<TableName, CapturedTable>;

    fn deref(&self) -> &Self::Target {
        &self.tables
    }
}

impl DerefMut for ByName {
    fn deref_mut(&mut self) -> &mut Self::Target {
        self.is_any_touched = true;
        &mut self.tables
    }
}

fn set(list: &mut BTreeSet<TableName>, name: &TableName, is_member: bool) {
    if !is_member {
        list.remove(name);
    } else if !list.contains(name) {
        list.insert(name.clone());
    }
}

impl ByName {
    pub fn get_mut(&mut self, name: &TableName) -> Option<&mut CapturedTable> {
        self.tables.get_mut(name).inspect(|_| set(&mut self.touched, name, true))
    }

    pub fn insert(&mut self, name: TableName, table: CapturedTable) {
        self.remove(&name);
        self.by_target.entry(table.state.target.clone()).or_default().insert(name.clone());
        self.touched.insert(name.clone());
        self.tables.insert(name, table);
    }

    pub fn remove(&mut self, name: &TableName) -> Option<CapturedTable> {
        let table = self.tables.remove(name)?;
        if self.by_target.get_mut(&table.state.target).is_some_and(|names| names.remove(name) && names.is_empty()) {
            self.by_target.remove(&table.state.target);
        }
        for list in [&mut self.touched, &mut self.unsaved, &mut self.listing, &mut self.copying] {
            list.remove(name);
        }
        Some(table)
    }

    pub fn in_target(&self, target: &str) -> impl Iterator<Item = &CapturedTable> + use<'_> {
        self.by_target.get(target).into_iter().flatten().map(|name| &self.tables[name])
    }

    /// Brings [`Self::listing`] and [`Self::copying`] up to date.
    pub fn update_lists(&mut self) {
        let touched = std::mem::take(&mut self.touched);
        let all = std::mem::take(&mut self.is_any_touched).then(|| self.tables.iter()).into_iter().flatten();
        for (name, table) in all.chain(touched.iter().map(|name| (name, &self.tables[name]))) {
            set(&mut self.unsaved, name, table.is_changed());
            set(
                &mut self.listing,
                name,
                table.reads.has_listed_keys() || !table.reads.refreshes.is_empty() || !table.backlog.is_empty(),
            );
            set(&mut self.copying, name, table.reads.copy.is_some());
        }
    }

    pub fn listing(&self) -> impl Iterator<Item = (&TableName, &CapturedTable)> + Clone {
        self.listing.iter().map(|name| (name, &self.tables[name]))
    }

    pub fn copying(&self) -> impl Iterator<Item = (&TableName, &CapturedTable)> + Clone {
        self.copying.iter().map(|name| (name, &self.tables[name]))
    }

    /// What the state topic lacks.
    pub fn take_updates(&mut self) -> Vec<StateUpdate> {
        self.update_lists();
        let unsaved = std::mem::take(&mut self.unsaved).into_iter();
        unsaved.filter_map(|name| self.tables.get_mut(&name).map(CapturedTable::take_updates)).flatten().collect()
    }
}
