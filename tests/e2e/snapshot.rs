//! Copies beside live writes: every kind of key, and commits that are logged before they are visible.

use std::{collections::HashSet, thread};

use anyhow::{Result, ensure};
use serde_json::json;
use syncline_tests::*;

fn small_chunks(database: &Database, rows: u32) -> Result<Manifest> {
    Ok(Capture::manifest(database)?.set("/spec/sources/0/snapshot/chunkRows", rows))
}

/// Looks at the topic, since a short copy can come and go between two looks at the report.
fn wait_for_first_row(capture: &Capture) -> Result<()> {
    wait_until(PATIENCE, "the copy to start", || {
        ensure!(!capture.records("t")?.is_empty(), "the topic has no row");
        Ok(())
    })
}

#[test]
fn a_table_under_writes_ends_equal_with_each_change_once() -> Result<()> {
    let database = MySql::shared()?.database()?;
    let writer = Orders::create(database.clone(), 20_000)?.keep_writing()?;
    let capture =
        Capture::copied(&database, small_chunks(&database, 500)?.set("/spec/sources/0/snapshot/parallelism", 3))?;
    writer.wait_for_more(50)?;
    writer.stop()?;
    capture.wait_equal(Orders::TABLE)?;
    capture.topic.ensure_each_change_once_and_in_order()
}

#[test]
fn records_have_the_documented_key_and_envelope() -> Result<()> {
    let database = MySql::shared()?.database()?;
    database.execute("CREATE TABLE t (id INT PRIMARY KEY, v INT); INSERT INTO t VALUES (1, 10)")?;
    let capture = Capture::all_of(&database)?;
    database
        .execute("INSERT INTO t VALUES (2, 20); UPDATE t SET v = 11 WHERE id = 1; UPDATE t SET id = 3 WHERE id = 2")?;
    capture.wait_equal("t")?;

    let records = capture.records("t")?;
    let key = |id| format!(r#"["shop/{}.t",{id}]"#, database.name);
    let row = |id, v| json!({"id": id, "v": v});
    let expected = [
        (key(1), "r", json!(null), row(1, 10)),
        (key(2), "c", json!(null), row(2, 20)),
        (key(1), "u", row(1, 10), row(1, 11)),
        (key(2), "d", row(2, 20), json!(null)),
        (key(3), "c", json!(null), row(3, 20)),
    ];
    assert_eq!(records.len(), expected.len());
    for (record, (key, op, before, after)) in records.iter().zip(expected) {
        let value = record.json()?;
        assert_eq!((&record.key, &value["op"], &value["before"], &value["after"]), (&key, &json!(op), &before, &after));
        assert_eq!((&value["source"]["name"], &value["source"]["db"]), (&json!("shop"), &json!(database.name)));
        let now = jiff::Timestamp::now().as_millisecond();
        for millis in [&value["ts_ms"], &value["source"]["ts_ms"]] {
            assert!(millis.as_i64().is_some_and(|millis| (now - 600_000..=now).contains(&millis)), "{value}");
        }
        assert!(record.epoch < record.version && record.version < 1 << 53);
    }
    Ok(())
}

/// Each table has a key that is easy to page wrongly, and a column `n`.
const AWKWARD_KEYS: &[(&str, &str, &str)] = &[
    (
        "collated",
        "k VARCHAR(9) COLLATE utf8mb4_general_ci, n INT, PRIMARY KEY (k)",
        "('ant'), ('Bee'), ('cat'), ('Dog'), ('éel'), ('Fox'), ('it''s'), ('\\\\')",
    ),
    ("legacy", "k CHAR(4) CHARSET gbk, n INT, PRIMARY KEY (k)", "('订单'), ('客户'), ('啊'), ('a'), ('Z'), ('')"),
    ("wide", "k VARCHAR(4) CHARSET utf16, n INT, PRIMARY KEY (k)", "('a'), ('B'), ('订'), ('🙂'), ('é')"),
    (
        "huge",
        "k BIGINT UNSIGNED, n INT, PRIMARY KEY (k)",
        "(0), (9223372036854775807), (9223372036854775808), (~0 - 2), (~0 - 1), (~0)",
    ),
    ("bytes", "k VARBINARY(3), n INT, PRIMARY KEY (k)", "(X''), (X'00'), (X'0000'), (X'27'), (X'80'), (X'FF')"),
    (
        "exact",
        "k DECIMAL(30,10), n INT, PRIMARY KEY (k)",
        "(-1), (1e19), (10000000000000000000.0000000001), (10000000000000000000.0000000002), (0)",
    ),
    ("floats", "k FLOAT, n INT, PRIMARY KEY (k)", "(0.1), (0.2), (0.3), (1.0000001), (1.0000002), (-3e38)"),
    ("doubles", "k DOUBLE, n INT, PRIMARY KEY (k)", "(0.1), (0.30000000000000004), (0.3), (5e-324), (-1e308)"),
    ("dates", "k DATE, n INT, PRIMARY KEY (k)", "(0), ('2021-00-00'), ('2021-02-31'), ('2021-03-01'), ('9999-12-31')"),
    (
        "moments",
        "k TIMESTAMP(6), n INT, PRIMARY KEY (k)",
        "(0), ('2021-01-01 00:00:00.000001'), ('2021-01-01 00:00:00.000002'), ('2038-01-01'), ('1971-01-01')",
    ),
    (
        "times",
        "k TIME(2), n INT, PRIMARY KEY (k)",
        "('-838:00:00'), ('-9:00:00'), ('-00:00:00.01'), ('9:00:00'), ('100:00:00')",
    ),
    ("years", "k YEAR, n INT, PRIMARY KEY (k)", "(0), (1901), (1999), (2000), (2155)"),
    ("bits", "k BIT(64), n INT, PRIMARY KEY (k)", "(0), (1), (256), (~0 - 1), (~0)"),
    ("enums", "k ENUM('z','2','1','a','m'), n INT, PRIMARY KEY (k)", "('none'), ('z'), ('2'), ('1'), ('a'), ('m')"),
    ("members", "k SET('z','b','a'), n INT, PRIMARY KEY (k)", "(''), ('z'), ('b'), ('z,b'), ('a'), ('z,b,a')"),
    ("prefixed", "k TEXT, n INT, PRIMARY KEY (k(3))", "('abcdef'), ('abd'), ('b'), ('CCCC'), ('ddd d')"),
    ("unique_only", "k INT NOT NULL, n INT, UNIQUE KEY nullable (n), UNIQUE KEY (k)", "(5), (3), (1), (4), (2)"),
    ("mixed", "n INT, k INT, j INT DEFAULT (k % 2), PRIMARY KEY (j DESC, k)", "(1), (2), (3), (4), (5), (6), (7)"),
];

fn create_awkward_tables(database: &Database) -> Result<()> {
    AWKWARD_KEYS.iter().try_for_each(|(table, columns, keys)| {
        database.execute(&format!("SET sql_mode = 'ALLOW_INVALID_DATES'; CREATE TABLE {table} ({columns}); INSERT INTO {table} (k) VALUES {keys}"))
    })
}

#[test]
fn every_kind_of_key_is_copied_once_in_small_chunks() -> Result<()> {
    let database = MySql::shared()?.database()?;
    create_awkward_tables(&database)?;
    let capture = Capture::copied(&database, small_chunks(&database, 2)?)?;
    for (table, ..) in AWKWARD_KEYS {
        capture.wait_equal(table)?;
        assert_eq!(
            capture.records(table)?.len(),
            database.value::<usize>(&format!("SELECT COUNT(*) FROM {table}"))?,
            "{table}"
        );
    }
    Ok(())
}

#[test]
fn every_kind_of_key_can_be_read_again_by_itself() -> Result<()> {
    let database = MySql::shared()?.database()?;
    create_awkward_tables(&database)?;
    let capture = Capture::all_of(&database)?;
    for (table, ..) in AWKWARD_KEYS {
        let minimal = "SET sql_mode = 'ALLOW_INVALID_DATES', binlog_row_image = MINIMAL, @n = 0";
        database
            .execute(&format!("{minimal}; UPDATE {table} SET n = (@n := @n + 1); DELETE FROM {table} WHERE n = 2"))?;
    }
    for (table, ..) in AWKWARD_KEYS {
        capture.wait_equal(table)?;
        let deleted: HashSet<_> =
            capture.records(table)?.into_iter().filter(|record| record.op == 'd').map(|record| record.key).collect();
        assert_eq!(deleted.len(), 1, "{table}");
    }
    Ok(())
}

#[test]
fn rows_updated_during_a_copy_by_collated_keys_end_current() -> Result<()> {
    let database = MySql::shared()?.database()?;
    create_awkward_tables(&database)?;
    let manifest = small_chunks(&database, 2)?.set("/spec/sources/0/snapshot/maxRowsPerSecond", 60);
    let capture = Capture::start(&database, manifest)?;
    wait_until(PATIENCE, "the copy to end under updates", || {
        database.execute("UPDATE collated SET n = IFNULL(n, 0) + 1; UPDATE huge SET n = IFNULL(n, 0) + 1")?;
        ensure!(capture.reader.reports()?.readers.iter().any(|report| report.running && report.copies.is_empty()));
        Ok(())
    })?;
    capture.wait_equal("collated")?;
    capture.wait_equal("huge")
}

fn numbers(count: u32) -> String {
    format!(
        "(WITH RECURSIVE s (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM s WHERE i < {count}) SELECT i FROM s) numbers"
    )
}

#[test]
fn a_composite_key_with_one_leading_value_is_paged_on_all_of_it() -> Result<()> {
    let database = MySql::shared()?.database()?;
    database.execute(&format!(
        "CREATE TABLE t (tenant INT, n INT, PRIMARY KEY (tenant, n)); INSERT INTO t SELECT 1, i FROM {}",
        numbers(1000)
    ))?;
    // At this rate the copy outlasts the wait, so the report can't go from no rows to all of them unseen.
    let mut capture =
        Capture::start(&database, small_chunks(&database, 50)?.set("/spec/sources/0/snapshot/maxRowsPerSecond", 8))?;
    capture.wait_for("a part of the copy", |report| {
        report.copies.iter().any(|copy| (1..1000).contains(&copy.rows_done))
    })?;
    capture.reader.restart_with(&capture.manifest.clone().set("/spec/sources/0/snapshot/maxRowsPerSecond", 4000))?;
    capture.wait_equal("t")
}

#[test]
fn wide_rows_make_chunks_smaller() -> Result<()> {
    let database = MySql::shared()?.database()?;
    database.execute(&format!(
        "CREATE TABLE t (id INT PRIMARY KEY, s MEDIUMTEXT); INSERT INTO t SELECT i, REPEAT('x', 400000) FROM {}",
        numbers(40)
    ))?;
    let capture = Capture::all_of(&database)?;
    capture.wait_equal("t")?;
    assert_eq!(capture.operations("t")?, "r".repeat(40));
    Ok(())
}

#[test]
fn a_copy_of_sparse_keys_ends_while_rows_are_appended_faster() -> Result<()> {
    let database = MySql::shared()?.database()?;
    database.execute(&format!("CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY); INSERT INTO t SELECT i FROM {}; INSERT INTO t VALUES (400000000)", numbers(300)))?;
    let capture =
        Capture::start(&database, small_chunks(&database, 20)?.set("/spec/sources/0/snapshot/maxRowsPerSecond", 200))?;
    wait_for_first_row(&capture)?;
    wait_until(PATIENCE, "the copy to end", || {
        database.execute(&format!("INSERT INTO t SELECT NULL FROM {}", numbers(200)))?;
        ensure!(capture.reader.reports()?.readers.iter().any(|report| report.running && report.copies.is_empty()));
        Ok(())
    })?;
    capture.wait_equal("t")?;
    assert_eq!(capture.operations("t")?.matches('r').count(), 301);
    Ok(())
}

#[test]
fn rows_that_change_key_during_a_copy_are_neither_lost_nor_left_behind() -> Result<()> {
    let database = MySql::shared()?.database()?;
    database.execute(&format!(
        "CREATE TABLE t (id INT PRIMARY KEY, v INT); INSERT INTO t SELECT i, i FROM {}",
        numbers(1000)
    ))?;
    let capture =
        Capture::start(&database, small_chunks(&database, 50)?.set("/spec/sources/0/snapshot/maxRowsPerSecond", 300))?;
    wait_for_first_row(&capture)?;
    database.execute(
        "UPDATE t SET id = 0 WHERE id = 990;
         BEGIN; UPDATE t SET id = -1 WHERE id = 1; UPDATE t SET id = 1 WHERE id = 999; UPDATE t SET id = 999 WHERE id = -1; COMMIT",
    )?;
    capture.wait_equal("t")
}

#[test]
fn a_named_unique_key_identifies_the_rows() -> Result<()> {
    let database = MySql::shared()?.database()?;
    database.execute("CREATE TABLE t (id INT PRIMARY KEY, a INT NOT NULL, b INT NOT NULL, c INT, UNIQUE (a, b), UNIQUE (c)); INSERT INTO t VALUES (1, 2, 3, 4)")?;
    let manifest = Capture::manifest(&database)?;
    Syncline::check_refuses(
        &manifest.clone().set("/spec/tables/0/key", json!(["d"])),
        &["has no column d: correct `key`"],
    )?;

    let capture = Capture::copied(&database, manifest.set("/spec/tables/0/key", json!(["B", "a"])))?;
    database.execute("UPDATE t SET id = 9")?;
    capture.wait_equal("t")?;
    let records: Vec<_> = capture.records("t")?.into_iter().map(|record| (record.op, record.key)).collect();
    let key = format!(r#"["shop/{}.t",3,2]"#, database.name);
    assert_eq!(records, [('r', key.clone()), ('u', key)]);
    Ok(())
}

#[test]
fn a_table_without_a_usable_key_is_named_while_the_others_flow() -> Result<()> {
    let database = MySql::shared()?.database()?;
    database.execute(
        "CREATE TABLE keyless (at TIMESTAMP NOT NULL, day DATE AS (DATE(at)) NOT NULL, UNIQUE (day));
         CREATE TABLE t (id INT PRIMARY KEY); CREATE TABLE tmp_1 (v INT); INSERT INTO keyless (at) VALUES ('2025-01-01')",
    )?;
    let capture =
        Capture::start(&database, Capture::manifest(&database)?.set("/spec/tables/0/exclude", json!(["*.tmp_*"])))?;
    let message = capture.wait_for_problem("NoUsableKey")?;
    assert!(message.contains(&format!("{}.keyless", database.name)), "{message}");
    database.execute(
        "INSERT INTO keyless (at) VALUES ('2025-01-02'); INSERT INTO t VALUES (1); INSERT INTO tmp_1 VALUES (1)",
    )?;
    capture.wait_equal("t")?;
    capture.wait_for("the others' copies", |report| report.copies.is_empty() && report.tables_left_out == 1)?;

    database.execute("ALTER TABLE keyless DROP day")?;
    capture.wait_equal("keyless")?;
    capture.wait_for("no problem", |report| report.table_problems.is_empty() && report.tables == 2).map(drop)
}

#[test]
fn the_servers_load_and_the_tables_present_size_hold_a_copy_back() -> Result<()> {
    let database = MySql::shared()?.database()?;
    database.execute("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (0)")?;
    let paused = Capture::manifest(&database)?.set("/spec/copies", json!({"maxThreadsRunning": 1}));
    // The reader's own threads are over this limit.
    let mut capture = Capture::start(&database, paused)?;
    assert!(capture.wait_for_problem("CopyPaused")?.contains("threads running"));
    let manifest = capture.manifest.clone().set("/spec/copies", json!({"maxUnapprovedRows": 100}));
    capture.reader.restart_with(&manifest)?;
    capture.wait_equal("t")?;

    // MySQL would keep the size that the first copy asked for, for a day.
    database.execute(&format!("INSERT INTO t SELECT i FROM {}; ALTER TABLE t ADD c INT DEFAULT 7", numbers(900)))?;
    let report = capture.wait_for("an approval", |report| !report.pending_approvals.is_empty())?;
    assert_eq!(report.copies[0].rows_done, 0);
    capture.reader.restart_with(&manifest.set("/spec/approvals", json!([report.pending_approvals[0].id])))?;
    assert!(capture.wait_for_notice("CopyStarted")?.contains("SchemaChanged"));
    capture.wait_equal("t")
}

/// Semi-synchronous replication with nobody to acknowledge holds a commit after it is logged and before it is visible.
fn with_invisible_commit(options: MySqlOptions, statement: &str, is_before_start: bool) -> Result<()> {
    let is_early = options.version == "8.0.19";
    let role = if is_early { "master" } else { "source" };
    let options = options.flag(&format!("--plugin-load-add=semisync_{role}.so"));
    let server = MySql::start(options.flag(&format!("--rpl-semi-sync-{role}-timeout=3600000")))?;
    let database = server.database()?;
    database.execute(&format!(
        "CREATE TABLE t (id INT PRIMARY KEY, v INT); INSERT INTO t SELECT i * 2, 0 FROM {}",
        numbers(60)
    ))?;
    // These rows take minutes to copy, and the commit changes them too, so the copy meets it however late it comes.
    database.execute(&format!("INSERT INTO t SELECT 1000 + a.id * 70 + i, 0 FROM t a, {}", numbers(70)))?;
    let manifest = small_chunks(&database, 5)?.set("/spec/sources/0/snapshot/maxRowsPerSecond", 30);
    let started = (!is_before_start).then(|| Capture::start(&database, manifest.clone())).transpose()?;
    if let Some(capture) = &started {
        wait_for_first_row(capture)?;
    }
    server.execute(&format!("SET GLOBAL rpl_semi_sync_{role}_enabled = ON"))?;
    let threads_in = |state: &str| {
        server.value::<u32>(&format!(
            "SELECT COUNT(*) FROM information_schema.PROCESSLIST WHERE ID <> CONNECTION_ID() AND ({state})"
        ))
    };
    let capture = thread::scope(|scope| {
        let commit = scope.spawn(|| database.execute(statement));
        let held = (|| {
            wait_until(PATIENCE, "the commit to be held", || {
                ensure!(threads_in("STATE LIKE '%semi-sync%'")? == 1);
                Ok(())
            })?;
            let capture = started.map_or_else(|| Capture::start(&database, manifest), Ok)?;
            let waits = "INFO LIKE '%WAIT_FOR_EXECUTED_GTID_SET%' AND TIME > 0 OR INFO LIKE '%FOR SHARE' AND TIME > 0";
            let (mut copied, mut settings_then) = (None, 0);
            wait_until(PATIENCE, "the copy to wait for that commit", || {
                // With no right to lock, it changes its isolation again and again while it copies no row.
                let (_, settings): (String, u32) = server.value("SHOW GLOBAL STATUS LIKE 'Com_set_option'")?;
                let reports = capture.reader.reports()?;
                let rows: u64 =
                    reports.readers.iter().flat_map(|report| &report.copies).map(|copy| copy.rows_done).sum();
                if copied.replace(rows) != Some(rows) {
                    settings_then = settings;
                }
                ensure!(threads_in(waits)? > 0 || (is_early && settings > settings_then + 400));
                Ok(())
            })?;
            anyhow::Ok(capture)
        })();
        server.execute(&format!("SET GLOBAL rpl_semi_sync_{role}_enabled = OFF"))?;
        commit.join().expect("the writer does not panic").and(held)
    })?;
    database.execute("DELETE FROM t WHERE id > 1000")?;
    capture.wait_for("the copy's end", |report| report.running && report.copies.is_empty())?;
    capture.wait_equal("t")
}

const CHANGES_AHEAD_OF_THE_COPY: &str = "BEGIN; INSERT INTO t VALUES (111, 1), (500, 1); UPDATE t SET v = 1 WHERE id = 116 OR id > 1000; DELETE FROM t WHERE id = 120; COMMIT";

#[test]
fn a_commit_that_is_logged_but_not_visible_at_the_start_is_not_lost() -> Result<()> {
    with_invisible_commit(MySqlOptions::default(), CHANGES_AHEAD_OF_THE_COPY, true)?;
    with_invisible_commit(MySqlOptions::flavour("8.4-stock")?, CHANGES_AHEAD_OF_THE_COPY, true)
}

#[test]
fn a_commit_that_is_streamed_but_not_visible_is_not_overwritten_by_the_copy() -> Result<()> {
    with_invisible_commit(MySqlOptions::default(), CHANGES_AHEAD_OF_THE_COPY, false)?;
    with_invisible_commit(MySqlOptions::flavour("8.0.19-stock")?, CHANGES_AHEAD_OF_THE_COPY, false)?;
    with_invisible_commit(MySqlOptions::flavour("8.4-stock")?, CHANGES_AHEAD_OF_THE_COPY, false)
}
