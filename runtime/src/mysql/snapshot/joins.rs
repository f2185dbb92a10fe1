//! The statements that read a document's parts.
//!
//! Each starts from the captured table's chosen rows and joins its way down, so MySQL does all the matching, and the
//! number of statements does not depend on the number of documents.

use std::collections::BTreeSet;

use super::Selector;
use crate::model::{Column, Document, quote};

/// By default a sort looks only at the start of a long text key. This covers the longest that an index can have.
const WHOLE_KEYS: &str = "SET_VAR(max_sort_length = 16384) ";

pub(super) struct Joins<'a> {
    selector: &'a Selector,
    document: &'a Document,
    /// The captured table's rows, as a derived table, which MySQL merges into the statement.
    chosen: String,
    /// The children of which some parent has too many. The statements pass over those parents.
    pub overrun: BTreeSet<usize>,
}

impl<'a> Joins<'a> {
    pub fn new(selector: &'a Selector, document: &'a Document, condition: &str) -> Self {
        let columns = document.parts[0].definition.schema.columns.iter().map(|column| quote(&column.name));
        let chosen =
            format!("(SELECT {} {}) AS p0", Vec::from_iter(columns).join(", "), selector.rows_under(condition));
        Self { selector, document, chosen, overrun: BTreeSet::new() }
    }

    /// A level's rows, in any order: its columns, those of each lookup, and for each child whether it has too many rows.
    pub fn rows(&self, level: usize) -> String {
        let (mut columns, mut tables) = (self.all_columns(level), self.path_to(level));
        for (index, member) in self.document.members(level) {
            if member.is_child {
                columns.push(self.has_too_many(index));
            } else {
                columns.extend(self.all_columns(index));
                tables += &format!(" LEFT JOIN {} ON {}", self.table(index), self.link(index));
            }
        }
        format!("SELECT {}{} FROM {tables}", self.selector.hints(""), columns.join(", "))
    }

    /// The key of each parent and of each of its children, in the order of the latter.
    ///
    /// Only keys are sorted, since a large JSON value would overflow MySQL's sort buffer.
    pub fn order(&self, child: usize) -> String {
        let key = |part: usize| self.document.parts[part].definition.schema.key_columns();
        let columns = [self.document.parts[child].level, child]
            .into_iter()
            .flat_map(|part| key(part).map(move |column| self.value(part, column)));
        format!(
            "SELECT {}{} FROM {} ORDER BY {}",
            self.selector.hints(WHOLE_KEYS),
            Vec::from_iter(columns).join(", "),
            self.path_to(child),
            Vec::from_iter(key(child).map(|column| qualified(child, &column.name))).join(", ")
        )
    }

    /// Joins a part, and those on which its link depends, in the one order in which each step has an index.
    fn path_to(&self, part: usize) -> String {
        let mut path = BTreeSet::from([part]);
        for index in (1..=part).rev() {
            if path.contains(&index) {
                path.extend(self.document.parts[index].links().map(|(owner, ..)| owner));
            }
        }
        let join = |index: usize| {
            let guard = self.overrun.contains(&index).then(|| format!(" AND NOT {}", self.has_too_many(index)));
            format!(" STRAIGHT_JOIN {} ON {}{}", self.table(index), self.link(index), guard.unwrap_or_default())
        };
        [self.chosen.clone()].into_iter().chain(path.into_iter().skip(1).map(join)).collect()
    }

    /// It reads no more than the cap's worth of index entries, however many children there are.
    fn has_too_many(&self, child: usize) -> String {
        let (table, link, cap) = (self.table(child), self.link(child), self.document.parts[child].max_rows);
        format!("((SELECT 1 FROM {table} WHERE {link} LIMIT {cap}, 1) IS NOT NULL)")
    }

    fn table(&self, index: usize) -> String {
        let part = &self.document.parts[index];
        let hint = part.link_index.as_deref().map(|name| format!(" FORCE INDEX ({})", quote(name)));
        format!("{} AS p{index}{}", part.table.quoted(), hint.unwrap_or_default())
    }

    fn link(&self, index: usize) -> String {
        let equality = |(owner, own, theirs)| format!("{} = {}", qualified(index, theirs), qualified(owner, own));
        Vec::from_iter(self.document.parts[index].links().map(equality)).join(" AND ")
    }

    fn all_columns(&self, part: usize) -> Vec<String> {
        self.document.parts[part].definition.schema.columns.iter().map(|column| self.value(part, column)).collect()
    }

    fn value(&self, part: usize, column: &Column) -> String {
        self.selector.value_of(qualified(part, &column.name), &column.kind)
    }
}

fn qualified(part: usize, column: &str) -> String {
    format!("p{part}.{}", quote(column))
}
