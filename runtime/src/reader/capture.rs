//! Which tables a manifest captures, and which target each one goes to.

use std::collections::BTreeMap;

use syncline_crds::{Layout, Mask, SyncPipelineSpec, Table, TablePattern, report::Problem};

use super::table_state::TableState;
use crate::{config::Config, schema::Origin, source::TableName, transform::HashKey};

const SYSTEM_DATABASES: [&str; 4] = ["mysql", "sys", "information_schema", "performance_schema"];
/// gh-ost and pt-online-schema-change name their working tables `_<table><suffix>`.
const SHADOW_SUFFIXES: [&str; 6] = ["_gho", "_ghc", "_ghk", "_del", "_new", "_old"];

#[derive(Clone, Copy)]
pub struct Capture<'a>(pub &'a SyncPipelineSpec);

impl<'a> Capture<'a> {
    /// The entry of `spec.tables` that the table follows. Only an exact name captures a system or working table.
    pub fn entry(self, name: &TableName) -> Option<&'a Table> {
        let is_shadow =
            name.table.starts_with('_') && SHADOW_SUFFIXES.iter().any(|suffix| name.table.ends_with(suffix));
        let is_system = SYSTEM_DATABASES.contains(&name.database.as_str());
        self.0.tables.iter().find(|entry| {
            let is_meant =
                |it: TablePattern<'_>| !(is_shadow && it.table.contains('*') || is_system && it.database.contains('*'));
            entry.captures(&name.database, &name.table) && TablePattern::parse(&entry.from).is_some_and(is_meant)
        })
    }

    /// By sink, how it lays the table out, where that is not the default.
    pub fn layouts(config: &Config, name: &TableName) -> Result<BTreeMap<String, Layout>, Problem> {
        let (spec, mut layouts) = (&config.pipeline.spec, BTreeMap::new());
        for sink in &spec.sinks {
            let mut layout = spec.layout(sink, &name.database, &name.table);
            if layout.mask.values().any(|mask| *mask == Mask::Hash) {
                layout.hash_key = Some(HashKey::of(config)?.fingerprint());
            }
            layouts.extend((layout != Layout::default()).then(|| (sink.name.clone(), layout)));
        }
        Ok(layouts)
    }

    /// The most rows of the table that may be refreshed in a second.
    pub(super) fn refresh_rate(self, name: &TableName) -> u32 {
        let lookups = self.entry(name).into_iter().flat_map(|entry| &entry.lookups);
        lookups.map(|lookup| lookup.refresh_rows_per_second).min().unwrap_or(u32::MAX).max(1)
    }

    /// Whether a new target of this name can receive several origins.
    pub fn merges(self, target: &str) -> bool {
        let entries: Vec<_> = self.0.tables.iter().filter(|entry| entry.to.as_deref() == Some(target)).collect();
        self.0.sources.len() > 1 || entries.len() > 1 || entries.iter().any(|entry| entry.from.contains('*'))
    }

    /// A problem for each entry that matches none of these tables.
    pub fn unmatched<'t>(self, tables: impl Iterator<Item = &'t TableName> + Clone) -> Vec<Problem> {
        let is_unmatched = |entry: &&Table| !tables.clone().any(|name| entry.captures(&name.database, &name.table));
        let problem = |entry: &Table| {
            let message = format!(
                "`{}` matches no table: check its spelling and letter case, that the table exists, and that the MySQL user has \
                 SELECT on it",
                entry.from
            );
            Problem::stalled("NoMatchingTable", message)
        };
        self.0.tables.iter().filter(is_unmatched).map(problem).collect()
    }

    /// A plain target's key has no origin in it, so two tables' rows would overwrite each other.
    pub fn second_origin(origin: &Origin, target: &str, first: &Origin) -> Problem {
        let message = format!(
            "table {origin} would go to target {target}, which holds {first} alone and can't tell their rows apart: give them a \
             new `to`, which makes a merged target, or give one of them a target of its own"
        );
        Problem::stalled("TargetConflict", message)
    }

    /// Whether a table's target is merged, given another table that already has that target.
    pub(super) fn join(self, table: &TableState, other: Option<&TableState>) -> Result<bool, Problem> {
        match other {
            Some(other) if !other.merged => Err(Self::second_origin(&table.origin, &table.target, &other.origin)),
            other => Ok(other.is_some() || self.merges(&table.target)),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn wildcards_pass_over_system_and_working_tables() {
        let tables = json!([{"from": "*.*", "exclude": ["shop.tmp_*"]}, {"from": "shop._kept_old"}]);
        let spec = serde_json::from_value(json!({"sources": [], "tables": tables, "kafka": {"bootstrapServers": []}}))
            .unwrap();
        let entry =
            |database, table| Capture(&spec).entry(&TableName::new(database, table)).map(|entry| entry.from.as_str());
        assert_eq!(entry("shop", "orders_new"), Some("*.*"));
        assert_eq!(entry("shop", "_kept_old"), Some("shop._kept_old"));
        for (database, table) in
            [("mysql", "user"), ("shop", "_orders_gho"), ("shop", "__orders_new"), ("shop", "tmp_1")]
        {
            assert_eq!(entry(database, table), None, "{table}");
        }
    }
}
