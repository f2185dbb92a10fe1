//! DDL that a sink can follow by itself: the edits that a reader gives it must come to MySQL's own rows.

use anyhow::Result;
use serde_json::{Value, json};
use syncline_tests::*;

use super::generated::{tables, wait_until_equal};

/// Each is one table's statements.
const EDITED: [&str; 21] = [
    "ADD c INT NOT NULL DEFAULT 5; ALTER c DROP DEFAULT",
    "ADD c INT DEFAULT -007; ALTER c SET DEFAULT 9",
    "ADD c BIGINT UNSIGNED DEFAULT '18446744073709551615' FIRST, ADD d TINYINT(1) NOT NULL DEFAULT TRUE COMMENT 'x'",
    "ADD c INT NOT NULL, ADD d VARCHAR(3) NOT NULL, ADD e DECIMAL(4,2) NOT NULL, ADD g DOUBLE NOT NULL",
    "ADD c DECIMAL(9,3) DEFAULT -0.50, ADD d DECIMAL(9,0) DEFAULT '12', ADD e DECIMAL(2,1) DEFAULT -0.0",
    "ADD c FLOAT DEFAULT 0.1, ADD d DOUBLE DEFAULT '-12.25', ADD e FLOAT DEFAULT 999999",
    "ADD c BIT(1) DEFAULT b'1', ADD d BIT(9) DEFAULT 300, ADD e YEAR DEFAULT 2024",
    "ADD c VARCHAR(9) CHARSET latin1 DEFAULT ' a%b', ADD d CHAR(4) DEFAULT '', ADD e VARCHAR(4) DEFAULT 007",
    "ADD c ENUM('new', 'old') NOT NULL DEFAULT 'old', ADD d SET('x', 'y') DEFAULT 'y', ADD e SET('x') NOT NULL",
    "ADD c DATE DEFAULT '9999-12-31', ADD d DATETIME(3) DEFAULT '1970-01-01 00:00:00', ADD e DATETIME DEFAULT '2024-02-29'",
    "ADD c DATETIME DEFAULT '2000-01-01' ON UPDATE CURRENT_TIMESTAMP",
    "ADD c INT DEFAULT 1; ADD d INT DEFAULT 2; RENAME COLUMN a TO e",
    "ADD c INT DEFAULT 1, ADD INDEX (c), ALGORITHM = COPY",
    "ADD c INT DEFAULT 1, MODIFY n BIGINT",
    "RENAME COLUMN a TO Other",
    "RENAME COLUMN a TO c, RENAME COLUMN n TO d",
    "RENAME COLUMN A TO c, ADD d INT DEFAULT 4",
    "CHANGE a c VARCHAR(9) NOT NULL",
    "CHANGE a c VARCHAR(99) NOT NULL AFTER n",
    "CHANGE n c BIGINT",
    "CHANGE f c FLOAT(5,2)",
];
const COPIED: [&str; 22] = [
    "ADD c DECIMAL(4,1) DEFAULT 1.25",
    "ADD c INT DEFAULT 1.5",
    "ADD c INT DEFAULT 1e2",
    "ADD c FLOAT(5,1) DEFAULT 1.25",
    "ADD c FLOAT DEFAULT 16777217",
    "ADD c BIT(8) DEFAULT '1'",
    "ADD c YEAR DEFAULT 24",
    "ADD c CHAR(4) DEFAULT 'a '",
    "ADD c VARCHAR(9) DEFAULT 'a' 'b'",
    r"ADD c VARCHAR(9) DEFAULT 'a\nb'",
    "ADD c BINARY(4) DEFAULT 'a'",
    "ADD c ENUM('a', 'b') DEFAULT 'B'",
    "ADD c ENUM('2', '1') NOT NULL",
    "ADD c TIMESTAMP NULL DEFAULT '2000-01-01 00:00:00'",
    "ADD c DATETIME DEFAULT CURRENT_TIMESTAMP",
    "ADD c INT DEFAULT (id + 1)",
    "ADD c INT DEFAULT 1, ADD d INT AS (id + 1)",
    "ADD c INT DEFAULT 1; MODIFY c DECIMAL(4,2)",
    "CHANGE a c CHAR(9) NOT NULL",
    "CHANGE f c FLOAT(5,1)",
    "RENAME COLUMN a TO n, RENAME COLUMN n TO a",
    "RENAME COLUMN id TO c",
];

/// No loader runs, so nothing listens where the sinks are said to be.
fn capture(database: &Database, stores: &[(&str, Value)]) -> Result<Capture> {
    let sinks = stores.iter().map(|(store, settings)| json!({"name": store, *store: settings}));
    Capture::copied(database, Capture::manifest(database)?.set("/spec/sinks", Value::from_iter(sinks)))
}

#[test]
fn a_constant_or_a_new_name_costs_no_copy_and_whatever_mysql_converts_does() -> Result<()> {
    let database = MySql::shared()?.database()?;
    let is_5_7 = database.version()?.0 == 5;
    let runs = |case: &&&str| !(is_5_7 && (case.contains("RENAME COLUMN") || case.contains("DEFAULT (")));
    let (cases, edited) =
        (Vec::from_iter(EDITED.iter().chain(&COPIED).filter(runs)), EDITED.iter().filter(runs).count());
    for table in 0..cases.len() {
        database.execute(&format!(
            "CREATE TABLE t{table} (id INT PRIMARY KEY, a VARCHAR(9) NOT NULL, n INT, f FLOAT(5,2));
             INSERT INTO t{table} VALUES (1, 'x ', NULL, 1.25)"
        ))?;
    }
    let mut capture = capture(&database, &[("clickhouse", json!({"url": "http://127.0.0.1:1", "database": "d"}))])?;
    // The reader meets each statement only after the table's last.
    capture.reader.kill();
    for (table, statements) in cases.iter().enumerate() {
        statements.split("; ").try_for_each(|clauses| database.execute(&format!("ALTER TABLE t{table} {clauses}")))?;
    }
    capture.reader.restart()?;
    let case = |table: &str| table[1..].parse().map(|table: usize| cases[table].to_string()).unwrap_or_default();
    wait_until_equal(&capture, &tables(&database)?, case)?;
    for (table, statements) in cases.iter().enumerate() {
        let expected = if table < edited { "r" } else { "rr" };
        assert_eq!(capture.operations(&format!("t{table}"))?, expected, "{statements}");
    }
    Ok(())
}

#[test]
fn sinks_that_cannot_edit_share_one_copy_and_doris_gets_the_comments() -> Result<()> {
    let database = MySql::shared()?.database()?;
    database.execute("CREATE TABLE t (id INT PRIMARY KEY COMMENT '编号') COMMENT 'it''s'; INSERT INTO t VALUES (1)")?;
    let (http, redis) = (json!({"url": "http://127.0.0.1:1"}), json!({"url": "redis://127.0.0.1:1"}));
    let doris = json!({"url": "http://127.0.0.1:1", "database": "d", "user": "u"});
    let capture = capture(&database, &[("doris", doris), ("elasticsearch", http), ("redis", redis)])?;
    database.execute("ALTER TABLE t ADD c INT DEFAULT 3 COMMENT 'count'")?;
    let copied =
        wait_until(PATIENCE, "the copy", || anyhow::Context::context(capture.records("t")?.get(1), "not yet")?.json())?;
    assert_eq!(copied["syncline"]["sinks"], json!(["elasticsearch", "redis"]));
    let state = capture.state()?;
    let alter = state.iter().find(|value| value["entry"]["action"]["edits"].is_array());
    assert_eq!(
        alter.map(|value| (&value["format"], &value["entry"]["action"]["editedIn"])),
        Some((&json!(2), &json!(["doris"])))
    );
    let epoch = state.iter().rfind(|value| value["entry"]["schema"].is_object());
    let comments = json!({"table": "it's", "columns": {"id": "编号", "c": "count"}});
    assert_eq!(epoch.map(|epoch| &epoch["entry"]["comments"]), Some(&comments));
    Ok(())
}
