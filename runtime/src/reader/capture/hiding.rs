//! Fits the manifest's rules for columns to one table.
//!
//! Hiding fails closed. A rule follows its column through every rename that the reader has seen. Wherever a rule may
//! have been meant for a column and does not reach it, the table is held back from Kafka, or from that sink.

use std::collections::{BTreeMap, BTreeSet};

use syncline_crds::{
    Columns, Layout, Mask, NameCase, Pattern, Table, TableList,
    report::{Problem, Reason},
    same_column,
};

use super::{
    Capture, Census, correction,
    naming::{Names, Naming, named_columns},
};
use crate::{
    config::Config,
    model::{Schema, TableName, lower},
    record::HashKey,
    state::NameHistory,
};

pub struct Fitted {
    /// The table's entry, with its columns under the names that they have now.
    pub entry: Table,
    /// By sink, how it lays the table out, where that is not the default.
    pub layouts: BTreeMap<String, Layout>,
    /// Why some sinks skip the table for now.
    pub withheld: Vec<Problem>,
}

pub enum ShapingError {
    /// It concerns this table alone.
    Table(Problem),
    Source(Problem),
}

impl From<Problem> for ShapingError {
    fn from(problem: Problem) -> Self {
        Self::Source(problem)
    }
}

#[derive(Clone, Copy)]
enum Hiding {
    Dropped,
    Masked(Mask),
}

/// One table against one list.
struct Fitting<'a> {
    capture: Capture<'a>,
    list: &'a TableList<'a>,
    /// The entry that the table follows.
    index: usize,
    name: &'a TableName,
    naming: &'a Naming,
    came_from: &'a BTreeSet<TableName>,
    census: &'a Census,
}

/// `None` if the table is not captured.
pub fn fit(
    capture: Capture<'_>,
    schema: &Schema,
    history: &NameHistory,
    census: &Census,
) -> Option<Result<Fitted, Problem>> {
    let (name, lists) = (&TableName::of(&history.origin), capture.0.table_lists());
    let entry = capture.entry(name)?;
    let fit = |list: &TableList<'_>, naming: &Naming| {
        let (index, came_from) = (capture.position(list, name)?, &history.came_from);
        let fitting = Fitting { capture, list, index, name, naming, came_from, census };
        Some(fitting.columns().map_err(|cause| {
            let from = list.sink.map_or_else(String::new, |sink| format!(" from sink {}", sink.name));
            Problem::new(Reason::HidingInDoubt, format!("table {name} is held back{from}, since {cause}"))
        }))
    };
    let naming = Naming::new(entry, schema, history);
    let own = match fit(&lists[0], &naming)? {
        Ok(columns) => Table { columns, ..entry.clone() },
        Err(problem) => return Some(Err(problem)),
    };
    let published = naming.published(entry, &own);
    let mut fitted = Fitted { entry: own, layouts: capture.layouts(name), withheld: Vec::new() };
    for (list, sink) in lists.iter().filter_map(|list| Some((list, &list.sink?.name))) {
        match fit(list, &published) {
            Some(Ok(Columns { exclude, mask, .. })) => {
                let index = capture.position(list, name)?;
                let lenient = list.entries[index].pattern().is_wildcard() && !(exclude.is_empty() && mask.is_empty());
                let layout = Layout { exclude, mask, lenient, ..fitted.layouts.remove(sink).unwrap_or_default() };
                fitted.layouts.extend((layout != Layout::default()).then(|| (sink.clone(), layout)));
            }
            Some(Err(problem)) => fitted.withhold(sink, problem),
            None => {}
        }
    }
    Some(Ok(fitted))
}

impl Fitted {
    /// From one sink or, by failing, from Kafka.
    pub fn hold_back(&mut self, sink: Option<&str>, problem: Problem) -> Result<(), ShapingError> {
        let Some(sink) = sink else { return Err(ShapingError::Table(problem)) };
        self.withhold(sink, problem);
        Ok(())
    }

    fn withhold(&mut self, sink: &str, problem: Problem) {
        self.layouts.insert(sink.into(), Layout { skipped: true, ..Layout::default() });
        self.withheld.push(problem);
    }

    /// Marks the layouts that hash with their key, so that a new key makes a new copy.
    pub fn with_hash_key(mut self, config: &Config) -> Result<Self, Problem> {
        for layout in self.layouts.values_mut().filter(|layout| layout.mask.values().any(|mask| *mask == Mask::Hash)) {
            layout.hash_key = Some(HashKey::of(config)?.fingerprint());
        }
        Ok(self)
    }
}

impl Fitting<'_> {
    fn entry(&self) -> &Table {
        &self.list.entries[self.index]
    }

    fn path(&self, index: usize) -> String {
        format!("{}[{index}]", self.list.path)
    }

    /// The entry's rules under the columns' present names, or why they can't be trusted.
    fn columns(&self) -> Result<Columns, String> {
        let mut columns = self.entry().columns.clone();
        follow_renames(&self.entry().columns, self.naming, &mut columns);
        if self.entry().pattern().is_wildcard() {
            self.inherit(&mut columns)?;
            self.check_exclusions()?;
        } else {
            forget_old_names(self.naming, &mut columns);
        }
        self.check_lost(&columns)?;
        self.check_spelling()?;
        self.check_other_entries(&columns)?;
        Ok(columns)
    }

    /// A table that a wildcard takes keeps what was hidden of it under an earlier name.
    fn inherit(&self, columns: &mut Columns) -> Result<(), String> {
        for earlier in self.came_from {
            if self.capture.is_excluded_by_name(self.list, earlier) {
                return Err(format!(
                    "it has the rows of {earlier}, which {} excludes: exclude it too, or give it an entry of its own",
                    self.list.path
                ));
            }
            let Some(index) = self.capture.position(self.list, earlier) else { continue };
            for (column, names) in self.naming.outside_key() {
                hide(columns, column, hiding(&self.list.entries[index].columns, names));
            }
        }
        Ok(())
    }

    /// An exclusion may name a table that does not exist, unless it looks like a typo for this one.
    fn check_exclusions(&self) -> Result<(), String> {
        let letters = |name: &str| name.to_lowercase().replace(|character: char| character.is_ascii_digit(), "");
        let own = self.name.to_string();
        let is_near = |pattern: &Pattern<'_>| {
            let is_typo = |name: &str| {
                strsim::osa_distance(&name.to_lowercase(), &own.to_lowercase()) == 1 && letters(name) != letters(&own)
            };
            self.name.fits(*pattern, NameCase::Folded) || pattern.exact_name().is_some_and(|name| is_typo(&name))
        };
        match self
            .entry()
            .exclusions()
            .filter(is_near)
            .map(|pattern| pattern.text)
            .find(|pattern| !self.census.excludes_any(pattern))
        {
            Some(pattern) => Err(format!(
                "{} excludes `{pattern}`, which matches no table and may be a typo for this one: correct or remove it",
                self.path(self.index)
            )),
            None => Ok(()),
        }
    }

    /// A person settles the matter by hiding the column's new name, or by no longer naming the old one.
    fn check_lost(&self, columns: &Columns) -> Result<(), String> {
        let Naming { present, new, lost, .. } = self.naming;
        let inherited = self.came_from.iter().filter_map(|earlier| self.capture.position(self.list, earlier));
        let inherited = inherited.filter(|_| self.entry().pattern().is_wildcard());
        let rules: Vec<_> = inherited.chain([self.index]).map(|index| &self.list.entries[index].columns).collect();
        let is_named =
            |names: &Names| rules.iter().any(|rule| lists_any(rule.exclude.iter().chain(rule.mask.keys()), names));
        let lost: Vec<_> =
            lost.iter().filter(|(_, names)| is_named(names)).map(|(column, _)| column.as_str()).collect();
        if new.iter().filter(|column| hiding(columns, &present[*column]).is_some()).count() >= lost.len() {
            return Ok(());
        }
        Err(format!(
            "its hidden column {} is gone, though no statement on the table dropped or renamed it, and its values may be in \
             another column. Hide the new name in {} too or, if the values are gone, give the table an entry that does \
             not name the old one",
            lost.join(", "),
            self.path(self.index)
        ))
    }

    /// Whether a table has the column under this entry, or under one that shares the rule through a wildcard.
    fn is_counted(&self, column: &str) -> bool {
        let (case, entries) = (self.capture.1, &self.list.entries);
        let has = |index| self.census.columns(&self.list.path, index).is_some_and(|names| names.contains(column));
        let sharing = || entries.iter().enumerate().filter(|(_, entry)| lists(named_columns(&entry.columns), column));
        let mut wider = sharing().filter(|(_, wide)| wide.pattern().covers(case, self.entry().pattern()));
        has(self.index)
            || wider.any(|(_, wide)| sharing().any(|(i, other)| wide.pattern().covers(case, other.pattern()) && has(i)))
    }

    /// The transform, or the sink, checks the names in an entry for one table.
    fn check_spelling(&self) -> Result<(), String> {
        let entry = self.entry();
        let Naming { present, added, lost, dropped, .. } = self.naming;
        let is_known = |name: &String| {
            let name = lower(name);
            present.values().chain(lost.values()).chain([added, dropped]).any(|names| names.contains(&name))
                || self.is_counted(&name)
        };
        match named_columns(&entry.columns).find(|name| entry.pattern().is_wildcard() && !is_known(name)) {
            Some(name) => Err(format!(
                "{} names the column {name}, which no table of `{}` has: {}",
                self.path(self.index),
                entry.from,
                correction(name, present.keys().cloned())
            )),
            None => Ok(()),
        }
    }

    /// Another entry may hide what this table shows, and have been meant for it.
    fn check_other_entries(&self, columns: &Columns) -> Result<(), String> {
        let (Capture(_, case), name, own) = (self.capture, self.name, &self.entry().from);
        let pattern = self.entry().pattern();
        for (index, other) in self.list.entries.iter().enumerate().filter(|(index, _)| *index != self.index) {
            let is_idle = || index < self.index && self.census.columns(&self.list.path, index).is_none();
            if other.has_transform()
                && self.list.takes(index, NameCase::Folded, &name.database, &name.table)
                && is_idle()
            {
                let (path, from) = (self.path(index), &other.from);
                return Err(format!(
                    "{path} may be meant for it, but `{from}` differs in letter case: correct or remove that entry"
                ));
            }
            if named_columns(&other.columns).next().is_none() {
                continue;
            }
            let mut shown = self.naming.outside_key().filter(|(_, names)| hiding(columns, names).is_none());
            let Some((column, _)) = shown.find(|(_, names)| hiding(&other.columns, names).is_some()) else { continue };
            let (path, from) = (self.path(index), &other.from);
            // An entry above a wider one is an exception to it.
            let is_exception = other.pattern().covers(case, pattern) && !pattern.covers(case, other.pattern());
            if index > self.index && !is_exception && self.list.takes(index, case, &name.database, &name.table) {
                return Err(format!(
                    "{path} would hide its column {column}, but the table follows `{own}`, which comes first: move that \
                     entry up, or exclude the table from one of the two"
                ));
            }
            if is_idle()
                && pattern.is_wildcard()
                && named_columns(&other.columns).all(|name| self.naming.present.contains_key(&lower(name)))
            {
                return Err(format!(
                    "{path} would hide its column {column}, and may be meant for it: `{from}` matches no table. Correct or \
                     remove that entry"
                ));
            }
        }
        Ok(())
    }
}

/// The rules for one table, under the names that its columns have now.
pub(super) fn under_present_names(rules: &Columns, naming: &Naming) -> Columns {
    let mut columns = rules.clone();
    follow_renames(rules, naming, &mut columns);
    forget_old_names(naming, &mut columns);
    columns
}

fn follow_renames(rules: &Columns, naming: &Naming, columns: &mut Columns) {
    for (column, names) in naming.present.iter().filter(|(_, names)| names.len() > 1) {
        if lists_any(&rules.include, names) && !lists(&rules.include, column) {
            columns.include.push(column.clone());
        }
        hide(columns, column, hiding(rules, names));
        let is_freed = |old: &String| names.contains(&lower(old)) && !naming.present.contains_key(&lower(old));
        let cast = rules.cast.iter().find(|(old, _)| is_freed(old)).filter(|_| !lists(rules.cast.keys(), column));
        columns.cast.extend(cast.map(|(_, cast)| (column.clone(), *cast)));
        let published = rules.rename.iter().find(|(old, _)| is_freed(old)).map(|(_, new)| new.clone());
        columns.rename.extend(
            published.filter(|_| !lists(rules.rename.keys(), column)).map(|published| (column.clone(), published)),
        );
    }
}

/// An entry for one table may name only columns that the table has.
fn forget_old_names(naming: &Naming, columns: &mut Columns) {
    let Naming { present, added, dropped, .. } = naming;
    let is_kept = |name: &String| {
        let name = lower(name);
        let is_old = dropped.contains(&name) || present.values().any(|names| names.contains(&name));
        !is_old || present.contains_key(&name) || added.contains(&name)
    };
    columns.exclude.retain(is_kept);
    columns.mask.retain(|name, _| is_kept(name));
    columns.rename.retain(|name, _| is_kept(name));
    columns.cast.retain(|name, _| is_kept(name));
    // An empty list would include every column.
    if columns.include.iter().any(is_kept) {
        columns.include.retain(is_kept);
    }
}

/// What the rules do to a column that has had these names.
fn hiding(rules: &Columns, names: &Names) -> Option<Hiding> {
    if lists_any(&rules.exclude, names) || !(rules.include.is_empty() || lists_any(&rules.include, names)) {
        return Some(Hiding::Dropped);
    }
    rules.mask.iter().find(|(name, _)| names.contains(&lower(name))).map(|(_, mask)| Hiding::Masked(*mask))
}

fn hide(columns: &mut Columns, column: &str, how: Option<Hiding>) {
    match how {
        _ if columns.drops(column) => {}
        Some(Hiding::Dropped) => columns.exclude.push(column.into()),
        Some(Hiding::Masked(mask)) if !columns.hides(column) => drop(columns.mask.insert(column.into(), mask)),
        _ => {}
    }
}

fn lists<'a>(list: impl IntoIterator<Item = &'a String>, column: &str) -> bool {
    list.into_iter().any(|name| same_column(name, column))
}

fn lists_any<'a>(list: impl IntoIterator<Item = &'a String>, names: &Names) -> bool {
    list.into_iter().any(|name| names.contains(&lower(name)))
}
