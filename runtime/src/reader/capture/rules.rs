//! Which tables a manifest captures, and which of its entries match none.

use std::collections::{BTreeMap, BTreeSet};

use syncline_crds::{
    Child, Columns, Layout, NameCase, Pattern, Recopy, SyncPipelineSpec, Table, TableList,
    report::{Problem, Reason},
};

use super::naming::named_columns;
use crate::model::{Definition, Origin, TableName, table_of};

const NEEDS_REGEX: &str = "the only wildcard is *. For a regular expression, add `regex: true` to the entry";

/// A manifest, as it applies to one server.
#[derive(Clone, Copy)]
pub struct Capture<'a>(pub &'a SyncPipelineSpec, pub NameCase);

/// A captured table, with the way in which its server compares names.
pub type Captured = (NameCase, TableName);

impl<'a> Capture<'a> {
    /// The entry of `spec.tables` that the table follows.
    pub fn entry(self, name: &TableName) -> Option<&'a Table> {
        self.0.entry(self.1, &name.database, &name.table)
    }

    /// Whether the pipeline or a sink leaves out a table, or has a rule for a column.
    pub fn has_rules(self) -> bool {
        let has_rule =
            |entry: &Table| !entry.exclude.is_empty() || entry.all_columns().any(|rules| *rules != Columns::default());
        self.0.table_lists().iter().any(|list| list.entries.iter().any(has_rule))
    }

    /// By sink, how the manifest lays the table out, where that is not the default.
    pub fn layouts(self, name: &TableName) -> BTreeMap<String, Layout> {
        let layouts = self.0.sinks.iter().map(|sink| (sink, self.0.layout(sink, self.1, &name.database, &name.table)));
        layouts
            .filter(|(_, layout)| *layout != Layout::default())
            .map(|(sink, layout)| (sink.name.clone(), layout))
            .collect()
    }

    /// The most rows of the table that may be refreshed in a second.
    pub fn refresh_rate(self, name: &TableName) -> u32 {
        let lookups = self.entry(name).into_iter().flat_map(Table::all_lookups);
        lookups.map(|lookup| lookup.refresh_rows_per_second).min().unwrap_or(u32::MAX).max(1)
    }

    pub fn is_named_by(self, recopy: &Recopy, name: &TableName) -> bool {
        recopy.tables.is_empty() || recopy.patterns().any(|pattern| name.fits(pattern, self.1))
    }

    /// Whether a rule of the pipeline's or a sink's names a column of this table, so that its history matters.
    pub fn names_columns_of(self, name: &TableName) -> bool {
        let names_columns = |list: &TableList<'_>| {
            self.position(list, name).is_some_and(|index| named_columns(&list.entries[index].columns).next().is_some())
        };
        let mut children = self.0.tables.iter().flat_map(|entry| Child::flatten(&entry.children));
        (self.entry(name).is_some() && self.0.table_lists().iter().any(names_columns))
            || (children.any(|child| name.matches(&child.from, self.1)) && self.has_rules())
    }

    /// Whether the pipeline or a sink leaves this table out by its very name.
    pub fn excludes_by_name(self, name: &TableName) -> bool {
        self.0.table_lists().iter().any(|list| self.is_excluded_by_name(list, name))
    }

    pub(super) fn is_excluded_by_name(self, list: &TableList<'_>, name: &TableName) -> bool {
        self.position(list, name).is_none()
            && list
                .entries
                .iter()
                .flat_map(Table::exclusions)
                .any(|pattern| !pattern.is_wildcard() && name.fits(pattern, self.1))
    }

    /// Whether the table's target, if it is new, can receive several origins.
    pub fn merges(self, origin: &Origin, target: &str) -> bool {
        let own = self.entry(&TableName::of(origin)).filter(|entry| entry.regex).and_then(|entry| entry.to.as_deref());
        let entries = self.0.tables.iter().filter_map(|entry| Some((entry.pattern(), entry.to.as_deref()?)));
        let entries: Vec<_> = entries.filter(|(_, to)| *to == target || Some(*to) == own).collect();
        self.0.sources.len() > 1
            || entries.len() > 1
            || entries.iter().any(|(pattern, to)| !pattern.is_told_apart_by(to))
    }

    /// Those whose changes must be in the source's binlog: captured, cascading into one that is, looked up, or a child.
    pub fn followed_tables<'t>(
        self,
        source: &str,
        captured: impl Iterator<Item = (&'t TableName, Option<&'t Definition>)>,
    ) -> BTreeSet<TableName> {
        let lookups = self.0.tables.iter().flat_map(|entry| &entry.lookups);
        let mut lookups: Vec<_> = lookups.filter(|lookup| lookup.source.as_deref() == Some(source)).collect();
        let mut followed = BTreeSet::new();
        for (name, definition) in captured {
            lookups.extend(
                self.entry(name).into_iter().flat_map(|entry| &entry.lookups).filter(|lookup| lookup.source.is_none()),
            );
            let parents =
                definition.into_iter().flat_map(|definition| &definition.cascades).map(|cascade| &cascade.parent);
            followed.extend(parents.chain([name]).cloned());
            let parts = self.entry(name).into_iter().flat_map(Table::part_tables);
            followed.extend(parts.map(|part| TableName::parse(part).stored(self.1)));
        }
        followed.extend(lookups.into_iter().map(|lookup| table_of(lookup).stored(self.1)));
        followed
    }

    pub fn position(self, list: &TableList<'_>, name: &TableName) -> Option<usize> {
        list.position(self.1, &name.database, &name.table)
    }
}

/// A problem for each entry, of the pipeline's or a sink's, that matches none of these tables.
pub fn unmatched_entries(spec: &SyncPipelineSpec, tables: &[Captured], views: &[Captured]) -> Vec<Problem> {
    let mut problems = Vec::new();
    for list in spec.table_lists() {
        let is_unmatched =
            |index: &usize| !tables.iter().any(|(case, name)| list.takes(*index, *case, &name.database, &name.table));
        for pattern in (0..list.entries.len()).filter(is_unmatched).map(|index| list.entries[index].pattern()) {
            let (from, view) = (pattern.text, views.iter().find(|(case, view)| view.fits(pattern, *case)));
            let message = match (list.sink, view) {
                (Some(sink), _) => {
                    format!("`{from}` in the tables of sink {} {}", sink.name, matches_none(pattern, tables))
                }
                (None, Some((_, view))) => format!(
                    "`{from}` matches no table: {view} is a view, whose changes are not in the binlog. Name its tables, and \
                     join them with `lookups` or `children`"
                ),
                (None, None) if pattern.looks_like_regex() => format!("`{from}` matches no table: {NEEDS_REGEX}"),
                (None, None) => format!(
                    "`{from}` matches no table: check its spelling and letter case, that the table exists, and that the \
                     MySQL user has SELECT on it"
                ),
            };
            problems.push(Problem::new(Reason::NoMatchingTable, message));
        }
    }
    problems
}

/// The patterns of a re-copy that match none of these tables.
pub fn unmatched_patterns<'r>(recopy: &'r Recopy, tables: &[Captured]) -> Vec<&'r str> {
    let unmatched = recopy.patterns().filter(|pattern| !tables.iter().any(|(case, name)| name.fits(*pattern, *case)));
    unmatched.map(|pattern| pattern.text).collect()
}

pub fn unmatched_recopy(recopy: &Recopy, pattern: &str, tables: &[Captured]) -> Problem {
    let message = format!(
        "re-copy {} has not begun, since `{pattern}` {}",
        recopy.id,
        matches_none(Pattern { text: pattern, is_regex: recopy.regex }, tables)
    );
    Problem::new(Reason::NoMatchingTable, message)
}

fn matches_none(pattern: Pattern<'_>, tables: &[Captured]) -> String {
    let names = tables.iter().map(|(_, name)| name.to_string());
    let fix = if pattern.looks_like_regex() { NEEDS_REGEX.into() } else { correction(pattern.text, names) };
    format!("matches no table that the pipeline captures: {fix}")
}

/// What to do about a name that is none of these.
pub(super) fn correction(name: &str, known: impl Iterator<Item = String>) -> String {
    let distance = |other: &String| strsim::osa_distance(&name.to_lowercase(), &other.to_lowercase());
    match known.min_by_key(distance).filter(|nearest| distance(nearest) <= 2) {
        Some(nearest) => format!("correct it, perhaps to {nearest}, or remove it"),
        None => "correct or remove it".into(),
    }
}
