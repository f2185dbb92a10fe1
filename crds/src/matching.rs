//! Which tables a manifest's patterns name. Names are compared as the server that has the tables compares them.

use std::{borrow::Cow, collections::HashMap};

use crate::{Columns, NameCase, Pattern, Recopy, Sink, SinkTable, SyncPipelineSpec, Table, TablePattern};

const SYSTEM_DATABASES: [&str; 4] = ["mysql", "sys", "information_schema", "performance_schema"];
/// gh-ost and pt-online-schema-change name their working tables `_<table><suffix>`.
const WORKING_SUFFIXES: [&str; 6] = ["_gho", "_ghc", "_ghk", "_del", "_new", "_old"];

macro_rules! patterns {
    ($($entry:ty),*) => {$(
        impl $entry {
            pub fn pattern(&self) -> Pattern<'_> {
                Pattern { text: &self.from, is_regex: self.regex }
            }

            pub fn exclusions(&self) -> impl Iterator<Item = Pattern<'_>> {
                self.exclude.iter().map(|text| Pattern { text, is_regex: self.regex })
            }

            fn selects(&self, case: NameCase, database: &str, table: &str) -> bool {
                self.pattern().matches(case, database, table)
                    && !self.exclusions().any(|pattern| pattern.matches(case, database, table))
            }
        }
    )*};
}

patterns!(Table, SinkTable);

impl Recopy {
    pub fn patterns(&self) -> impl Iterator<Item = Pattern<'_>> {
        self.tables.iter().map(|text| Pattern { text, is_regex: self.regex })
    }
}

/// Only an exact name captures a system or working table.
fn passes_over(pattern: Pattern<'_>, database: &str, table: &str) -> bool {
    let is_working = table.starts_with('_') && WORKING_SUFFIXES.iter().any(|suffix| table.ends_with(suffix));
    let is_system = SYSTEM_DATABASES.contains(&database);
    match TablePattern::parse(pattern.text).filter(|_| !pattern.is_regex) {
        Some(parts) => (is_working && parts.table.contains('*')) || (is_system && parts.database.contains('*')),
        None => (is_working || is_system) && pattern.is_wildcard(),
    }
}

impl Sink {
    /// The first entry of `tables` that matches.
    pub fn entry(&self, case: NameCase, database: &str, table: &str) -> Option<&SinkTable> {
        self.tables.iter().find(|entry| entry.selects(case, database, table))
    }
}

impl SyncPipelineSpec {
    /// The entry of `tables` that a table follows.
    pub fn entry(&self, case: NameCase, database: &str, table: &str) -> Option<&Table> {
        self.tables.iter().find(|entry| takes(entry, false, case, database, table))
    }

    /// `spec.tables`, and then each sink's `tables`.
    pub fn table_lists(&self) -> Vec<TableList<'_>> {
        let as_table = |entry: &SinkTable| Table {
            from: entry.from.clone(),
            regex: entry.regex,
            exclude: entry.exclude.clone(),
            columns: Columns {
                exclude: entry.columns.exclude.clone(),
                mask: entry.columns.mask.clone(),
                ..Columns::default()
            },
            ..Table::default()
        };
        let of_sinks = self.sinks.iter().enumerate().map(|(i, sink)| TableList {
            path: format!("spec.sinks[{i}].tables"),
            sink: Some(sink),
            entries: sink.tables.iter().map(as_table).collect(),
        });
        let own = TableList { path: "spec.tables".into(), sink: None, entries: Cow::Borrowed(&self.tables) };
        [own].into_iter().chain(of_sinks).collect()
    }
}

fn takes(entry: &Table, is_of_sink: bool, case: NameCase, database: &str, table: &str) -> bool {
    entry.selects(case, database, table) && (is_of_sink || !passes_over(entry.pattern(), database, table))
}

/// A list of entries, of which a table follows the first that takes it.
pub struct TableList<'a> {
    pub path: String,
    /// Absent for `spec.tables`.
    pub sink: Option<&'a Sink>,
    /// A sink's have only their patterns and what they hide.
    pub entries: Cow<'a, [Table]>,
}

impl TableList<'_> {
    pub fn takes(&self, index: usize, case: NameCase, database: &str, table: &str) -> bool {
        takes(&self.entries[index], self.sink.is_some(), case, database, table)
    }

    pub fn position(&self, case: NameCase, database: &str, table: &str) -> Option<usize> {
        (0..self.entries.len()).find(|index| self.takes(*index, case, database, table))
    }

    /// Each entry that no table can reach, whatever the server, with the earlier one that takes them all.
    pub(crate) fn shadowed(&self) -> Vec<(usize, usize)> {
        let (mut shadowed, mut wildcards, mut by_name) = (Vec::new(), Vec::new(), HashMap::new());
        for (index, entry) in self.entries.iter().enumerate() {
            let same = by_name.insert(&entry.from, index);
            let earlier = wildcards.iter().copied().chain(same).find(|earlier| self.shadows(*earlier, entry));
            shadowed.extend(earlier.map(|earlier| (index, earlier)));
            wildcards.extend(entry.pattern().is_wildcard().then_some(index));
        }
        shadowed
    }

    fn shadows(&self, earlier: usize, later: &Table) -> bool {
        let (first, exact) = (&self.entries[earlier], later.pattern().exact_name());
        if first.regex || later.regex {
            // Of two expressions, little can be told.
            return match exact.as_deref().and_then(TablePattern::parse) {
                Some(name) => [NameCase::Exact, NameCase::Folded]
                    .iter()
                    .all(|case| self.takes(earlier, *case, name.database, name.table)),
                None => first.exclude.is_empty() && first.pattern().covers(NameCase::Exact, later.pattern()),
            };
        }
        let is_left_to_it = |excluded: &String| {
            let folded = [excluded, &later.from].map(|text| NameCase::Folded.stored(text));
            let both = TablePattern::parse(&folded[0]).zip(TablePattern::parse(&folded[1]));
            both.is_some_and(|(a, b)| a.overlaps(&b)) && !later.exclude.contains(excluded)
        };
        TablePattern::parse(&later.from)
            .is_some_and(|pattern| self.takes(earlier, NameCase::Exact, pattern.database, pattern.table))
            && !first.exclude.iter().any(is_left_to_it)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn spec(tables: Value) -> SyncPipelineSpec {
        serde_json::from_value(json!({"sources": [], "tables": tables, "kafka": {"bootstrapServers": []}})).unwrap()
    }

    #[test]
    fn wildcards_pass_over_system_and_working_tables() {
        let spec = spec(json!([{"from": "*.*", "exclude": ["shop.tmp_*"]}, {"from": "shop._kept_old"}]));
        let entry = |database, table| spec.entry(NameCase::Exact, database, table).map(|entry| entry.from.as_str());
        assert_eq!(entry("shop", "orders_new"), Some("*.*"));
        assert_eq!(entry("shop", "_kept_old"), Some("shop._kept_old"));
        for (database, table) in
            [("mysql", "user"), ("shop", "_orders_gho"), ("shop", "__orders_new"), ("shop", "tmp_1")]
        {
            assert_eq!(entry(database, table), None, "{table}");
        }
    }

    #[test]
    fn a_regular_expression_takes_the_shards_alone_and_hides_a_later_entry_for_one_of_them() {
        let shards = json!({"from": r".*\.order_\d+|.*_old", "regex": true, "exclude": [r"test\d\..*"]});
        let spec = spec(json!([shards, {"from": "a.order_items"}, {"from": "a.order_1"}, {"from": "test1.order_1"}]));
        let list = &spec.table_lists()[0];
        let names =
            [("a", "order_1"), ("a", "order_items"), ("test2", "order_1"), ("a", "_order_1_old"), ("sys", "order_1")];
        let entries = names.map(|(database, table)| list.position(NameCase::Exact, database, table));
        assert_eq!((entries, list.shadowed()), ([Some(0), Some(1), None, None, None], vec![(2, 0)]));
    }

    #[test]
    fn letter_case_counts_only_where_the_server_counts_it() {
        let spec = spec(json!([{"from": "shop.*", "exclude": ["Shop.Payroll"]}, {"from": "CRM.Öl*"}]));
        let captured =
            |case| [("shop", "payroll"), ("crm", "öle")].map(|(db, table)| spec.entry(case, db, table).is_some());
        assert_eq!((captured(NameCase::Exact), captured(NameCase::Folded)), ([true, false], [false, true]));
    }

    #[test]
    fn an_entry_is_shadowed_only_if_no_table_can_reach_it() {
        for (first, excluded, second, is_shadowed) in [
            ("shop.*", "a.b", "shop.users", true),
            ("shop.users", "a.b", "shop.users", true),
            ("*.*", "shop.tmp_*", "shop.order_*", true),
            ("*.*", "shop.*_tmp", "shop.order_*", false),
            ("shop.*", "shop.users", "shop.u*", false),
            ("shop.*", "shop.Users", "shop.users", false),
            ("shop.users", "a.b", "shop.*", false),
            ("shop.u*", "a.b", "*.users", false),
            ("shop.*", "a.b", "shop._users_old", false),
            ("*.*", "a.b", "mysql.user", false),
        ] {
            let spec = spec(json!([{"from": first, "exclude": [excluded]}, {"from": second}]));
            assert_eq!(spec.table_lists()[0].shadowed() == [(1, 0)], is_shadowed, "{first} and {second}");
        }
    }
}
