//! The names by which a rule can mean each of a table's columns.

use std::collections::{BTreeMap, BTreeSet};

use syncline_crds::{Columns, Layout, Table, same_column};

use crate::{
    model::{Schema, lower},
    state::NameHistory,
};

pub(super) type Names = BTreeSet<String>;

/// A table's columns as one list's rules name them, in lower case.
#[derive(Default)]
pub(super) struct Naming {
    /// By column, all of its names.
    pub present: BTreeMap<String, Names>,
    pub key: Names,
    /// Those of them that the history lacks.
    pub new: Names,
    /// Those that the transform adds.
    pub added: Names,
    /// Columns that are gone, though no statement dropped or renamed them.
    pub lost: BTreeMap<String, Names>,
    pub dropped: Names,
}

impl Naming {
    pub fn new(entry: &Table, schema: &Schema, history: &NameHistory) -> Self {
        let all_names =
            |column: &String| history.columns.get(column).into_iter().flatten().chain([column]).cloned().collect();
        let columns = schema.columns.iter().map(|column| lower(&column.name));
        let present: BTreeMap<_, Names> = columns.map(|column| (column.clone(), all_names(&column))).collect();
        let is_lost = |column: &&String| !present.values().any(|names| names.contains(*column));
        Self {
            key: schema.key_columns().map(|column| lower(&column.name)).collect(),
            new: present.keys().filter(|column| !history.columns.contains_key(*column)).cloned().collect(),
            added: added_columns(entry).collect(),
            lost: history.columns.keys().filter(is_lost).map(|column| (column.clone(), all_names(column))).collect(),
            dropped: history.dropped.clone(),
            present,
        }
    }

    /// As Kafka has them. `fitted` is `entry` under the columns' present names.
    pub fn published(&self, entry: &Table, fitted: &Table) -> Self {
        let now = |names: &Names| names.iter().map(|name| published_name(fitted, name)).collect();
        let ever = |(column, names): (&String, &Names)| {
            let column = published_name(fitted, column);
            (column.clone(), names.iter().map(|name| published_name(entry, name)).chain([column]).collect())
        };
        Self {
            present: self.present.iter().map(ever).collect(),
            key: now(&self.key),
            new: now(&self.new),
            added: now(&self.added),
            lost: self.lost.iter().map(ever).collect(),
            dropped: self.dropped.iter().map(|name| published_name(entry, name)).collect(),
        }
    }

    pub fn outside_key(&self) -> impl Iterator<Item = (&String, &Names)> {
        self.present.iter().filter(|(column, _)| !self.key.contains(*column))
    }
}

pub(super) fn added_columns(entry: &Table) -> impl Iterator<Item = String> {
    let looked_up = entry.lookups.iter().flat_map(|lookup| lookup.columns.values());
    let computed = entry.columns.computed.iter().map(|column| &column.name);
    looked_up
        .chain(computed)
        .chain(entry.children.iter().map(|child| &child.r#as))
        .chain(entry.function.iter().flat_map(|function| function.columns.keys()))
        .map(|name| lower(name))
}

pub(super) fn published_name(entry: &Table, column: &str) -> String {
    lower(entry.columns.rename.iter().find(|(old, _)| same_column(old, column)).map_or(column, |(_, new)| new))
}

pub(super) fn named_columns(rules: &Columns) -> impl Iterator<Item = &String> {
    rules
        .exclude
        .iter()
        .chain(rules.mask.keys())
        .chain(&rules.include)
        .chain(rules.rename.keys())
        .chain(rules.cast.keys())
}

pub(super) fn sink_hides(layout: &Layout, entry: &Table, column: &str) -> bool {
    let column = published_name(entry, column);
    layout.exclude.iter().chain(layout.mask.keys()).any(|name| same_column(name, &column))
}
