//! A virtual column has the value that the server's default session sees, whoever wrote its row.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use mysql::prelude::Queryable;
use serde_json::{Value, json};
use syncline_tests::*;

/// +02:00, and +01:00 from 01:00 UTC on 2023-10-29, so that the local hour before 03:00 comes twice.
const FOLDING_ZONE: &str = "
    INSERT INTO mysql.time_zone VALUES (1, 'N'); INSERT INTO mysql.time_zone_name VALUES ('Test/Fold', 1);
    INSERT INTO mysql.time_zone_transition_type VALUES (1, 0, 7200, 1, 'S'), (1, 1, 3600, 0, 'W');
    INSERT INTO mysql.time_zone_transition VALUES (1, 1000000, 0), (1, 1698541200, 1)";

/// Waits until the last record of each row has the column as a new session reads it.
fn wait_as_selected(capture: &Capture, table: &str, column: &str) -> Result<()> {
    let mut connection = capture.database.connect()?;
    connection.query_drop("SET time_zone = DEFAULT")?;
    let selected = connection.query::<(u64, Option<String>), _>(format!("SELECT id, {column} FROM {table}"))?;
    let selected = BTreeMap::from_iter(selected);
    wait_until(PATIENCE, &format!("{table}.{column} to be as selected"), || {
        let mut rows = BTreeMap::new();
        for record in capture.records(table)? {
            rows.insert(record.key.clone(), record.json()?["after"].take());
        }
        let text = |value: &Value| (!value.is_null()).then(|| value.as_str().map_or(value.to_string(), String::from));
        let found: BTreeMap<_, _> =
            rows.values().filter_map(|row| Some((row["id"].as_u64()?, text(&row[column])))).collect();
        ensure!(found == selected, "it is {found:?}, and not {selected:?}");
        Ok(())
    })
}

#[test]
fn a_virtual_column_is_what_a_default_session_reads_in_the_snapshot_and_the_binlog() -> Result<()> {
    let server = MySql::start(MySqlOptions::from_env()?.flag("--default-time-zone=+08:00"))?;
    let database = server.database()?;
    // Only MySQL 8 reads an offset after a time.
    let at = if super::is_mysql_8(&server)? { "2024-03-01 17:00:00+00:00" } else { "2024-03-01 17:00:00" };
    database.execute(&format!(
        "CREATE TABLE t (id INT PRIMARY KEY, ts TIMESTAMP(3) NULL, n INT, day DATE AS (DATE(ts)) VIRTUAL);
         CREATE TABLE others (id INT PRIMARY KEY, at VARCHAR(30), c CHAR(5), hour INT AS (HOUR(CAST(at AS DATETIME))), size INT AS (LENGTH(c)));
         CREATE TABLE months (id INT PRIMARY KEY, d DATE, name VARCHAR(20) AS (DATE_FORMAT(d, '%M')));
         CREATE TABLE plain (id INT PRIMARY KEY, ts TIMESTAMP NULL, twice INT AS (id * 2), day DATE AS (DATE(ts)) STORED);
         CREATE TABLE folded (at TIMESTAMP DEFAULT NOW(), id INT, n INT, hour INT AS (HOUR(at)), PRIMARY KEY (at, id));
         SET sql_mode = ''; INSERT INTO t (id, ts) VALUES (1, '2024-03-01 17:00:00.125'), (2, NULL), (3, 0);
         INSERT INTO others (id, at, c) VALUES (1, '{at}', 'a')",
    ))?;
    // MariaDB has no NOT NULL virtual column, and so none in a key.
    let has_daily = !server.is_mariadb()?;
    if has_daily {
        database.execute(
            "CREATE TABLE daily (id INT NOT NULL, ts TIMESTAMP NOT NULL, day DATE AS (DATE(ts)) NOT NULL, UNIQUE (day, id))",
        )?;
    }
    database.execute(
        "CREATE TABLE events (id INT PRIMARY KEY, ts TIMESTAMP NULL, day DATE AS (DATE(ts)));
         CREATE TABLE tickets (id INT PRIMARY KEY); INSERT INTO tickets VALUES (1);
         INSERT INTO events (id, ts) VALUES (1, '2024-03-01 12:00:00')",
    )?;
    let name = |table| format!("{}.{table}", database.name);
    let lookup = json!({"from": name("events"), "match": {"id": "id"}, "columns": {"day": "day"}});
    let entries = json!([{"from": name("tickets"), "lookups": [lookup]}, {"from": name("*")}]);
    let manifest =
        Capture::manifest(&database)?.set("/spec/sources/0/snapshot/chunkRows", 2).set("/spec/tables", entries);
    let capture = Capture::start(&database, manifest)?;
    if has_daily {
        assert!(capture.wait_for_problem("NoUsableKey")?.contains("virtual column day in its key"));
        database.execute("ALTER TABLE daily ADD UNIQUE later (id)")?;
    }
    capture.wait_for("the other key", |report| {
        report.running && report.table_problems.is_empty() && report.copies.is_empty()
    })?;
    wait_as_selected(&capture, "t", "day")?;

    // In its writer's zone, which is UTC, the event stays on its day.
    let wait_for_ticket = |day: &str| {
        wait_until(PATIENCE, "the looked-up day", || {
            let rows = capture.swept_rows()?.remove("tickets").unwrap_or_default();
            ensure!(rows.len() == 1 && rows[0]["day"] == day, "they are {rows:?}");
            Ok(())
        })
    };
    wait_for_ticket("2024-03-01")?;
    database.execute("UPDATE events SET ts = '2024-03-01 17:00:00'")?;
    wait_for_ticket("2024-03-02")?;

    database.execute("SET time_zone = DEFAULT; INSERT INTO t (id, ts) VALUES (4, '2024-03-02 01:00:00.125')")?;
    wait_as_selected(&capture, "t", "day")?;
    // MariaDB does not log the zone in which rows were written, so they are read again.
    assert_eq!(capture.operations("t")?, if server.is_mariadb()? { "rrrr" } else { "rrrc" });
    let rows: Vec<_> =
        capture.records("t")?.iter().map(|record| Ok(record.json()?["after"].take())).collect::<Result<_>>()?;
    for id in [1, 4] {
        let row = rows.iter().find(|row| row["id"] == id).cloned().unwrap_or_default();
        assert_eq!([&row["ts"], &row["day"]], ["2024-03-01T17:00:00.125Z", "2024-03-02"]);
    }
    assert!(rows.iter().any(|row| row["ts"] == "0000-00-00T00:00:00.000Z"), "{rows:?}");

    database.execute(&format!(
        "SET time_zone = DEFAULT; BEGIN; UPDATE t SET n = 1 WHERE id = 4; SET time_zone = '-05:00'; UPDATE t SET n = 2 WHERE id = 1;
         COMMIT; INSERT INTO t (id, ts) VALUES (5, '2024-03-01 12:00:00'); DELETE FROM t WHERE id = 2;
         SET time_zone = DEFAULT, sql_mode = ''; INSERT INTO t (id, ts) VALUES (6, 0); SET sql_mode = DEFAULT, time_zone = '-05:00';
         INSERT INTO plain (id, ts) VALUES (1, '2024-03-01 12:00:00');
         INSERT INTO others (id, at, c) VALUES (2, '{at}', 'a');
         SET time_zone = DEFAULT, sql_mode = 'PAD_CHAR_TO_FULL_LENGTH';
         INSERT INTO others (id, at, c) VALUES (3, '{at}', 'a');
         SET sql_mode = DEFAULT, lc_time_names = de_DE; INSERT INTO months (id, d) VALUES (1, '2024-03-01')",
    ))?;
    for (table, column) in [("t", "n"), ("t", "day"), ("others", "hour"), ("others", "size"), ("months", "name")] {
        wait_as_selected(&capture, table, column)?;
    }
    assert_eq!(capture.operations("plain")?, "c");

    // Another default zone changes every row. In this one, a key in local time would stand for two rows.
    let rows = (0..24).map(|id| format!("('2023-10-28 23:00:00' + INTERVAL {} MINUTE, {id})", id * 10));
    database.execute(&format!("INSERT INTO folded (at, id) VALUES {}", rows.collect::<Vec<_>>().join(", ")))?;
    wait_as_selected(&capture, "folded", "hour")?;
    server.execute(&format!("{FOLDING_ZONE}; SET GLOBAL time_zone = 'Test/Fold'"))?;
    wait_as_selected(&capture, "folded", "hour")?;
    wait_as_selected(&capture, "t", "day")?;
    wait_for_ticket("2024-03-01")?;
    database.execute("UPDATE folded SET n = id")?;
    wait_as_selected(&capture, "folded", "n")?;
    wait_as_selected(&capture, "folded", "hour")?;
    assert_eq!(capture.operations("plain")?, "c");

    // A rebuild works a stored column out again, in its own session's zone.
    database.execute("SET time_zone = '+08:00'; ALTER TABLE events DROP day, ADD day DATE AS (DATE(ts)) STORED")?;
    wait_for_ticket("2024-03-02")?;
    database.execute("ALTER TABLE events FORCE, ALGORITHM = COPY")?;
    wait_for_ticket("2024-03-01")
}
