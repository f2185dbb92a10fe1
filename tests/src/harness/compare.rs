//! Compares a copy of a table with MySQL, column by column.

use std::{collections::HashMap, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::oracle::{Kind, SourceTable};
use crate::{Database, PATIENCE, stack::mysql::quote, wait_until};

pub type Row = serde_json::Map<String, Value>;

/// How far a store's values may differ in form from a record's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dialect {
    /// Not at all.
    Record,
    /// Zero dates are null, and JSON may be spaced differently.
    Document,
    /// As `Document`, and everything comes back as the text that SQL prints.
    Sql,
}

/// Somewhere that should hold a table's rows.
pub trait Replica {
    fn describe(&self) -> String;
    fn dialect(&self) -> Dialect;
    fn rows(&self) -> Result<Vec<Row>>;

    fn count(&self) -> Result<usize> {
        Ok(self.rows()?.len())
    }
}

/// Waits until the replica equals the table.
pub fn wait_equal(database: &Database, table: &str, replica: &dyn Replica) -> Result<()> {
    wait_equal_within(PATIENCE, database, table, replica)
}

pub fn wait_equal_within(deadline: Duration, database: &Database, table: &str, replica: &dyn Replica) -> Result<()> {
    const CHEAP_TO_READ: usize = 5000;
    wait_until(deadline, &format!("{} to equal {}.{table}", replica.describe(), database.name), || {
        let expected: usize = database.value(&format!("SELECT COUNT(*) FROM {}", quote(table)))?;
        let found = replica.count()?;
        ensure!(found == expected || expected <= CHEAP_TO_READ, "it has {found} rows, and MySQL has {expected}");
        compare(&SourceTable::read(database, table)?, replica)
    })
}

/// Fails with the first few differences.
pub fn compare(source: &SourceTable, replica: &dyn Replica) -> Result<()> {
    compare_rows(source, replica.rows()?, replica.dialect()).with_context(|| replica.describe())
}

/// A column that a row lacks counts as NULL, and one that MySQL lacks is not looked at.
pub fn compare_rows(source: &SourceTable, rows: Vec<Row>, dialect: Dialect) -> Result<()> {
    // Without a key, a row goes by all of its values and by how many like it came before.
    let is_keyless = source.columns.iter().all(|column| !column.in_key);
    let key_of = |values: &[Value], met: &mut HashMap<String, usize>| {
        let key = values.iter().zip(&source.columns).filter(|(_, column)| column.in_key || is_keyless);
        let key = key.map(|(value, _)| value.to_string()).collect::<Vec<_>>().join(",");
        if is_keyless {
            format!("{key} #{}", met.entry(key.clone()).and_modify(|count| *count += 1).or_insert(1))
        } else {
            key
        }
    };
    let (mut differences, mut met_in_replica, mut met_in_source) = (Vec::new(), HashMap::new(), HashMap::new());
    let mut found = HashMap::with_capacity(rows.len());
    for mut row in rows {
        let cells = source.columns.iter().map(|column| (column.kind, row.remove(&column.name).unwrap_or_default()));
        let values: Vec<_> = cells.map(|(kind, value)| canonical(kind, value, dialect)).collect();
        if let Some(twin) = found.insert(key_of(&values, &mut met_in_replica), values) {
            differences.push(format!("row {} is there twice", key_of(&twin, &mut met_in_replica)));
        }
    }
    for row in &source.rows {
        let cells = row.iter().zip(&source.columns);
        let expected: Vec<_> = cells.map(|(value, column)| expectation(column.kind, value, dialect)).collect();
        let key = key_of(&expected, &mut met_in_source);
        let Some(actual) = found.remove(&key) else {
            differences.push(format!("row {key} is missing"));
            continue;
        };
        for ((expected, actual), column) in expected.iter().zip(&actual).zip(&source.columns) {
            if expected != actual {
                let (expected, actual) = (expected.to_string(), actual.to_string());
                differences.push(format!("row {key}, {}: {actual:.200}, but MySQL has {expected:.200}", column.name));
            }
        }
    }
    differences.extend(found.keys().map(|key| format!("row {key} is not in MySQL")));
    if !differences.is_empty() {
        let shown = differences[..differences.len().min(20)].join("\n  ");
        bail!("{} differences in {} rows:\n  {shown}", differences.len(), source.rows.len());
    }
    Ok(())
}

fn expectation(kind: Kind, value: &Value, dialect: Dialect) -> Value {
    let temporal = matches!(kind, Kind::Date | Kind::DateTime | Kind::Timestamp);
    match value.as_str() {
        Some(text) if temporal && dialect != Dialect::Record && text[..10].parse::<jiff::civil::Date>().is_err() => {
            Value::Null
        }
        _ => canonical(kind, value.clone(), dialect),
    }
}

/// The one form of a value among those that the dialect allows.
fn canonical(kind: Kind, value: Value, dialect: Dialect) -> Value {
    let parsed = |text: String| serde_json::from_str(&text).unwrap_or(Value::String(text));
    match (kind, value, dialect) {
        (Kind::Json, Value::String(text), Dialect::Document | Dialect::Sql) => Value::Array(vec![parsed(text)]),
        (Kind::Float | Kind::Double | Kind::Geometry | Kind::Vector, Value::String(text), Dialect::Sql) => {
            match parsed(text) {
                Value::String(text) => text.into(),
                value => canonical(kind, value, dialect),
            }
        }
        (Kind::Float, Value::Number(number), _) => number.as_f64().map(|double| double as f32).into(),
        (Kind::Double, Value::Number(number), _) => number.as_f64().into(),
        (Kind::Vector, Value::Array(items), _) => {
            items.into_iter().map(|item| canonical(Kind::Float, item, Dialect::Record)).collect()
        }
        (Kind::Integer, Value::Number(number), Dialect::Sql) => number.to_string().into(),
        (Kind::Decimal, Value::String(text), Dialect::Sql) => without_trailing_zeros(&text).into(),
        (Kind::DateTime | Kind::Timestamp, Value::String(text), Dialect::Sql) => {
            without_trailing_zeros(text.replace('T', " ").trim_end_matches('Z')).into()
        }
        (_, value, _) => value,
    }
}

fn without_trailing_zeros(text: &str) -> &str {
    if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.') } else { text }
}
