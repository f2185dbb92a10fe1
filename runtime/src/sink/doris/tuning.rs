//! Brings a table that exists into line with the manifest's `table`. What that leaves out is left as it is.

use std::collections::BTreeSet;

use syncline_crds::report::Reason;
use syncline_crds::{DorisTable, same_column};

use super::{
    definition::{DorisColumn, REMAKE, property},
    frontend::Frontend,
    table::{Created, existing_columns},
    types::DorisType,
};
use crate::sink::{Failure, SinkEpoch, Target, Tuning, epoch::unknown_column, sql::literal};

const ALLOCATION: &str = "replication_allocation";
/// Those that only CREATE TABLE can set, each with the value that some versions do not show.
const FIXED_PROPERTIES: [(&str, &str); 3] =
    [("compression", "lz4"), ("storage_format", "v2"), ("storage_medium", "hdd")];

pub async fn tune(
    frontend: &Frontend,
    target: &Target,
    options: &DorisTable,
    applies: bool,
) -> Result<Tuning, Failure> {
    let (name, mut tuning) = (&target.name, Tuning::default());
    if *options == DorisTable::default() {
        return Ok(tuning);
    }
    let table = frontend.qualified(name);
    let (created, columns) = (Created::read(frontend, name).await?.clauses, existing_columns(frontend, name).await?);
    let mut refused = fixed_differences(options, &created, &columns);
    for (option, clauses) in alterations(options, &created) {
        let mut outcome = Ok(());
        for clause in clauses.iter().filter(|_| applies) {
            if outcome.is_ok() {
                outcome = frontend.sql(&format!("ALTER TABLE {table} {clause}")).await.map(drop);
            }
        }
        match outcome {
            Ok(()) => tuning.changes.push(format!("set {option} of table {name}")),
            Err(Failure::Unavailable(problem)) if problem.reason != Reason::SinkFailing => return Err(problem.into()),
            Err(failure) => refused.push(format!("{option}, since {}", failure.into_problem())),
        }
    }
    let obstacle = |option| format!("table {name} can't take the manifest's {option}. {REMAKE}, or undo that edit");
    Ok(Tuning { obstacles: refused.into_iter().map(obstacle).collect(), ..tuning })
}

/// Doris gives a list back in its own order and spacing.
fn items(value: &str) -> BTreeSet<String> {
    value.to_lowercase().replace(' ', "").split(',').map(Into::into).collect()
}

fn fixed_differences(options: &DorisTable, created: &str, columns: &[DorisColumn]) -> Vec<String> {
    let (text, mut found) = (created.to_lowercase().replace([' ', '`'], "").replace('"', "'"), Vec::new());
    if let Some(by) = &options.partition_by {
        let partitioning = format!("date_trunc({},'{:?}')", by.column.replace([' ', '`'], ""), by.every);
        found.extend((!text.contains(&partitioning.to_lowercase())).then(|| "table.partitionBy".into()));
    }
    let buckets = created.rsplit_once("BUCKETS ").and_then(|(_, rest)| rest.split_whitespace().next()?.parse().ok());
    found.extend(options.buckets.filter(|wanted| buckets != Some(*wanted)).map(|_| "table.buckets".into()));
    for (name, unshown) in FIXED_PROPERTIES {
        let live = property(created, name).unwrap_or_else(|| unshown.into());
        // LZ4F is the default of some versions.
        let differs = |wanted: &&String| wanted.to_lowercase().trim_end_matches('f') != live.trim_end_matches('f');
        found.extend(options.properties.get(name).filter(differs).map(|_| format!("table.properties.{name}")));
    }
    for (name, chosen) in &options.types {
        let Some(column) = columns.iter().find(|column| same_column(&column.name, name)) else { continue };
        let is_same = match (DorisType::parse(chosen), &column.data_type) {
            // A name may have an older spelling, or sizes that Doris has filled in.
            (DorisType::Other(wanted), live) => {
                let (wanted, live) = (wanted.to_uppercase(), live.to_string().to_uppercase());
                live.starts_with(&wanted) || wanted.starts_with(&live)
            }
            (wanted, live) => wanted == *live || (column.in_key && wanted.as_key() == *live),
        };
        found.extend((!is_same).then(|| format!("table.types.{name}, since that column is {}", column.data_type)));
    }
    found
}

/// Each option that ALTER TABLE can change, with the clauses that do so.
fn alterations(options: &DorisTable, created: &str) -> Vec<(String, Vec<String>)> {
    let set = |name: &str, value: &str| format!("SET ({} = {})", literal(name), literal(value));
    let mut wanted = options.properties.clone();
    wanted.retain(|name, _| FIXED_PROPERTIES.iter().all(|(fixed, _)| fixed != name));
    if let Some(replicas) = wanted.remove("replication_num").or(options.replicas.map(|count| count.to_string())) {
        wanted.entry(ALLOCATION.into()).or_insert(format!("tag.location.default: {replicas}"));
    }
    wanted.retain(|name, value| match property(created, name) {
        Some(live) => items(&live) != items(value),
        // With compute and storage apart, a table has no replicas.
        None => name != ALLOCATION && !["", "false"].contains(&value.as_str()),
    });
    let alteration = |(name, value): (String, String)| match name.as_str() {
        // The table's own property is for partitions to come. It goes last, since it is what shows that all is done.
        ALLOCATION if created.contains("PARTITION BY") => {
            let existing = format!("MODIFY PARTITION (*) {}", set(&name, &value));
            ("the replicas".into(), vec![existing, set(&format!("default.{name}"), &value)])
        }
        ALLOCATION => ("the replicas".into(), vec![set(&name, &value)]),
        _ => (format!("property {name}"), vec![set(&name, &value)]),
    };
    wanted.into_iter().map(alteration).collect()
}

pub fn unmatched(options: &DorisTable, epochs: &[&SinkEpoch]) -> Vec<String> {
    let undated = options.partition_by.as_ref().and_then(|by| {
        let is_dated = |epoch: &SinkEpoch| {
            epoch.schema.position(&by.column).is_some_and(|at| epoch.schema.columns[at].kind.is_date())
        };
        let origin = &epochs.iter().find(|epoch| !is_dated(epoch))?.origin;
        Some(format!(
            "table.partitionBy needs a date column {}, and table {origin} has none: correct it, or give that table an \
             entry of its own",
            by.column
        ))
    });
    options.types.keys().filter_map(|name| unknown_column("table.types", name, epochs)).chain(undated).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const CREATED: &str = r#"UNIQUE KEY(`id`, `day`) AUTO PARTITION BY RANGE (date_trunc(`day`, 'month')) ()
        DISTRIBUTED BY HASH(`id`) BUCKETS 16
        PROPERTIES ("replication_allocation" = "tag.location.default: 3", "bloom_filter_columns" = "b, a")"#;

    fn differences(options: serde_json::Value) -> (Vec<String>, Vec<String>) {
        let options = serde_json::from_value(options).unwrap();
        let clauses = alterations(&options, CREATED).into_iter().flat_map(|(_, clauses)| clauses);
        (fixed_differences(&options, CREATED, &[]), clauses.collect())
    }

    #[test]
    fn options_that_the_table_has_change_nothing() {
        let properties = json!({"bloom_filter_columns": "a,b", "compression": "LZ4", "store_row_column": "false"});
        let by = json!({"column": "day", "every": "Month"});
        let options = json!({"partitionBy": by, "buckets": 16, "replicas": 3, "properties": properties});
        assert_eq!(differences(options), (vec![], vec![]));
    }

    #[test]
    fn replicas_change_in_every_partition_and_the_layout_is_fixed() {
        let options = json!({"partitionBy": {"column": "day", "every": "Day"}, "buckets": 1, "replicas": 2});
        let (fixed, clauses) = differences(options);
        assert_eq!(fixed, ["table.partitionBy", "table.buckets"]);
        assert_eq!(clauses[0], "MODIFY PARTITION (*) SET ('replication_allocation' = 'tag.location.default: 2')");
        assert_eq!(clauses[1], "SET ('default.replication_allocation' = 'tag.location.default: 2')");
    }
}
