//! Generated DDL on a real server: after each statement, what the topic amounts to must equal MySQL's SELECT.
//!
//! `SYNCLINE_TEST_DDL_STATEMENTS` says how many statements must have run, and `SYNCLINE_TEST_DDL_SEED` which.

use std::{
    collections::{BTreeMap, HashSet},
    env,
};

use anyhow::{Context, Result, ensure};
use mysql::prelude::Queryable;
use serde_json::Value;
use syncline_tests::{stack::mysql::execute, *};

use super::grammar::{Grammar, Subject, quoted};

const SUBJECTS: u64 = 20;
const ROUNDS: usize = 4;

#[derive(Debug, Default)]
struct Tally {
    statements: usize,
    copies: usize,
    copies_that_changed_no_row: usize,
}

fn setting<T: std::str::FromStr>(name: &str, default: T) -> Result<T> {
    env::var(name).map_or(Ok(default), |text| text.parse().ok().with_context(|| format!("{name} must be a number")))
}

#[test]
fn generated_statements_end_equal() -> Result<()> {
    let (wanted, mut seed) = (setting("SYNCLINE_TEST_DDL_STATEMENTS", 150)?, setting("SYNCLINE_TEST_DDL_SEED", 0)?);
    let mut tally = Tally::default();
    while tally.statements < wanted {
        run_batch(MySql::shared()?, seed, &mut tally).with_context(|| format!("with SYNCLINE_TEST_DDL_SEED={seed}"))?;
        seed += 1;
    }
    println!("{tally:?}");
    Ok(())
}

#[test]
fn generated_statements_end_equal_on_5_7_and_mariadb() -> Result<()> {
    for server in [MySql::shared_5_7()?, MySql::shared_mariadb()?] {
        let mut tally = Tally::default();
        run_batch(server, 0, &mut tally)?;
        ensure!(tally.statements > 20, "{tally:?}");
    }
    Ok(())
}

fn run_batch(server: &MySql, seed: u64, tally: &mut Tally) -> Result<()> {
    let database = server.database()?;
    let grammar = match server.version()?.0 {
        _ if server.is_mariadb()? => Grammar::Mariadb,
        5 => Grammar::Mysql57,
        _ => Grammar::Mysql8,
    };
    let mut subjects: Vec<_> =
        (seed * SUBJECTS..).take(SUBJECTS as usize).map(|seed| Subject::new(seed, grammar)).collect();
    subjects.retain(|subject| database.execute(&subject.setup).is_ok());
    let (capture, mut logs) = (Capture::all_of(&database)?, vec![String::new(); subjects.len()]);
    let mut capture = Capture { reader: capture.reader.quiet(), ..capture };
    let mut before = tables(&database)?;
    for round in 0..ROUNDS {
        let copied_before = copied_versions(&capture, &before)?;
        // In the last round the reader is behind, and meets two statements on each table.
        let is_behind = round + 1 == ROUNDS;
        if is_behind {
            capture.reader.kill();
        }
        let mut after = Tables::new();
        for _ in 0..1 + usize::from(is_behind) {
            for (subject, log) in subjects.iter_mut().zip(&mut logs) {
                let (settings, statement) = subject.statement(&database.name);
                let mut connection = database.connect()?;
                connection.query_drop(&settings)?;
                if execute(&mut connection, &statement).is_ok() {
                    *log += &format!("{settings}; {statement};\n");
                    tally.statements += 1;
                }
            }
            after = tables(&database)?;
            for name in after.keys() {
                // A row that follows the statement. The statement may have left it no place to go.
                let _ = database
                    .execute(&format!("SET sql_mode = ''; UPDATE {} SET n = n + 100 WHERE id = 2", quoted(name)));
            }
        }
        if is_behind {
            capture.reader.restart()?;
        }
        let now = tables(&database)?;
        let history = |table: &str| {
            let found = subjects.iter().zip(&logs).find(|(subject, _)| table.starts_with(&subject.name));
            found.map(|(subject, log)| format!("{};\n{log}", subject.setup)).unwrap_or_default()
        };
        wait_until_equal(&capture, &now, history)?;
        let copied = copied_versions(&capture, &before)?;
        for name in before.keys().filter(|name| !is_behind && copied[*name] != copied_before[*name]) {
            tally.copies += 1;
            if values(&before, name) == values(&after, name) {
                tally.copies_that_changed_no_row += 1;
                println!("copied, though no row changed: {}", history(name));
            }
        }
        before = now;
    }
    database.execute(&format!("DROP DATABASE {}", database.name))
}

/// By name.
type Tables = BTreeMap<String, SourceTable>;

pub fn tables(database: &Database) -> Result<Tables> {
    let query =
        "SELECT TABLE_NAME FROM information_schema.TABLES WHERE TABLE_SCHEMA = DATABASE() AND TABLE_TYPE <> 'SEQUENCE'";
    let names: Vec<String> = database.connect()?.query(query)?;
    names.into_iter().map(|name| Ok((name.clone(), SourceTable::read(database, &name)?))).collect()
}

/// Whatever the order of the rows, and leaving NULLs out as records may.
fn values(tables: &Tables, name: &str) -> Option<HashSet<BTreeMap<String, Value>>> {
    let rows = tables.get(name)?.named_rows();
    Some(rows.map(|row| row.into_iter().filter(|(_, value)| !value.is_null()).collect()).collect())
}

/// By table, the version of the last record that a copy of the whole table wrote.
fn copied_versions(capture: &Capture, tables: &Tables) -> Result<BTreeMap<String, u64>> {
    let mut versions: BTreeMap<_, _> = tables.keys().map(|name| (name.clone(), 0)).collect();
    for record in capture.topic.records()?.iter().filter(|record| record.op == 'r' && !record.value.contains("reread"))
    {
        versions.entry(record.table.clone()).and_modify(|version| *version = record.version.max(*version));
    }
    Ok(versions)
}

pub fn wait_until_equal(capture: &Capture, tables: &Tables, history: impl Fn(&str) -> String) -> Result<()> {
    capture.wait_for_checkpoint()?;
    wait_until(PATIENCE, "the topic to equal every table", || {
        let report = capture.wait_for("the reader", |report| report.running)?;
        let (mut rows, mut faults) = (capture.swept_rows()?, Vec::new());
        for (name, table) in tables {
            let problem = report.table_problems.iter().find(|problem| problem.message.contains(&format!(".{name} ")));
            let fault = match problem {
                Some(problem) => Some(problem.message.clone()),
                None if report.copies.iter().any(|copy| copy.table.ends_with(&format!(".{name}"))) => {
                    Some("it is being copied".into())
                }
                None => compare_rows(table, rows.remove(name).unwrap_or_default(), Dialect::Record)
                    .err()
                    .map(|error| error.to_string()),
            };
            faults.extend(fault.map(|fault| format!("table {name}: {fault}\n{}", history(name))));
        }
        ensure!(faults.is_empty(), "{}", faults.join("\n"));
        Ok(())
    })
}
