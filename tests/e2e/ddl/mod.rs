//! DDL as far as Kafka: no row is decoded with a definition from another time, and rows that DDL changed are copied again.

mod edits;
mod generated;
mod grammar;

use anyhow::Result;
use serde_json::{Value, json};
use syncline_tests::*;

fn captured(setup: &str) -> Result<(Database, Capture)> {
    let database = MySql::shared()?.database()?;
    database.execute(setup)?;
    let capture = Capture::all_of(&database)?;
    Ok((database, capture))
}

/// The rows that came from the binlog rather than from a copy.
fn inserted(capture: &Capture) -> Result<Vec<Value>> {
    capture
        .records("t")?
        .iter()
        .filter(|record| record.op == 'c')
        .map(|record| Ok(record.json()?["after"].take()))
        .collect()
}

fn has_full_metadata(database: &Database) -> Result<bool> {
    Ok(database.version()?.0 > 5 && database.value("SELECT @@binlog_row_metadata = 'FULL'")?)
}

#[test]
fn an_online_schema_change_swaps_in_its_table_and_publishes_no_shadow() -> Result<()> {
    let (database, mut capture) = captured("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1), (2), (3)")?;
    for (column, shadow, old) in [("c", "_t_gho", "_t_del"), ("d", "_t_new", "_t_old")] {
        database.execute(&format!(
            "CREATE TABLE {shadow} LIKE t; ALTER TABLE {shadow} ADD {column} INT; INSERT INTO {shadow} SELECT *, 7 FROM t ORDER BY id DESC LIMIT 2;
             RENAME /* x */ TABLE t TO {old}, {shadow} TO t; UPDATE t SET {column} = 1 WHERE id = 3; DROP TABLE {old}"
        ))?;
        capture.reader.restart()?;
        database.execute(&format!("INSERT INTO t (id, {column}) SELECT MAX(id) + 1, 2 FROM t"))?;
        capture.wait_equal("t")?;
    }
    assert!(capture.topic.records()?.iter().all(|record| record.table == "t"));
    Ok(())
}

#[test]
fn truncating_and_removing_partitions_removes_their_rows() -> Result<()> {
    let (database, capture) = captured(
        "CREATE TABLE t (id INT PRIMARY KEY) PARTITION BY RANGE (id)
           (PARTITION a VALUES LESS THAN (10), PARTITION b VALUES LESS THAN (20), PARTITION c VALUES LESS THAN (30));
         CREATE TABLE other (id INT PRIMARY KEY); INSERT INTO t VALUES (1), (11), (21); INSERT INTO other VALUES (22)",
    )?;
    for statement in [
        "TRUNCATE t; INSERT INTO t VALUES (7), (17), (27)",
        "ALTER TABLE t DROP PARTITION a",
        "ALTER TABLE t TRUNCATE PARTITION b",
        "ALTER TABLE t EXCHANGE PARTITION c WITH TABLE other",
    ] {
        database.execute(statement)?;
        capture.wait_equal("t")?;
        capture.wait_equal("other")?;
    }
    Ok(())
}

#[test]
fn rows_from_before_one_alter_keep_their_own_definition() -> Result<()> {
    let (database, mut capture) = captured("CREATE TABLE t (id INT PRIMARY KEY, a INT, e ENUM('lo','hi'))")?;
    capture.reader.kill();
    database.execute(
        "INSERT INTO t VALUES (1, 10, 'hi'); ALTER TABLE t ADD c INT FIRST, MODIFY e ENUM('hi','lo'); INSERT INTO t VALUES (5, 2, 20, 'hi');
         CREATE INDEX i ON t (a); ALTER TABLE t ADD INDEX j (c); INSERT INTO t VALUES (6, 3, 30, 'lo')",
    )?;
    capture.reader.restart()?;
    capture.wait_equal("t")?;
    let expected = [
        json!({"id": 1, "a": 10, "e": "hi"}),
        json!({"c": 5, "id": 2, "a": 20, "e": "hi"}),
        json!({"c": 6, "id": 3, "a": 30, "e": "lo"}),
    ];
    assert_eq!(inserted(&capture)?, expected);
    assert_eq!(capture.operations("t")?, "ccc", "nothing here calls for a copy");
    Ok(())
}

#[test]
fn rows_between_two_alters_are_never_read_with_a_later_definition() -> Result<()> {
    let (database, mut capture) = captured("CREATE TABLE t (id INT PRIMARY KEY, a INT, b INT, e ENUM('lo','hi'))")?;
    capture.reader.kill();
    database.execute(
        "ALTER TABLE t MODIFY a INT AFTER b, MODIFY e ENUM('hi','lo'); INSERT INTO t (id, a, b, e) VALUES (1, 10, 20, 'hi');
         ALTER TABLE t MODIFY b INT AFTER a, MODIFY e ENUM('lo','hi'); INSERT INTO t (id, a, b, e) VALUES (2, 10, 20, 'hi')",
    )?;
    capture.reader.restart()?;
    capture.wait_equal("t")?;
    for record in capture.records("t")? {
        let row = record.json()?["after"].take();
        assert_eq!(row, json!({"id": row["id"], "a": 10, "b": 20, "e": "hi"}));
    }
    assert_eq!(inserted(&capture)?.len(), if has_full_metadata(&database)? { 2 } else { 1 });
    Ok(())
}

#[test]
fn a_copy_that_meets_ddl_ends_equal() -> Result<()> {
    let database = MySql::shared()?.database()?;
    Orders::create(database.clone(), 1500)?;
    let capture =
        Capture::start(&database, Capture::manifest(&database)?.set("/spec/sources/0/snapshot/maxRowsPerSecond", 500))?;
    for (rows, change) in
        [(100, "ADD c INT FIRST"), (400, "DROP remark"), (700, "MODIFY shop_id INT NOT NULL AFTER quantity")]
    {
        capture.wait_for("the copy to go on", |report| {
            report.running && report.copies.iter().all(|copy| copy.rows_done >= rows)
        })?;
        database.execute(&format!(
            "ALTER TABLE t_order {change}; UPDATE t_order SET quantity = quantity + 1 WHERE id % 300 = 0"
        ))?;
    }
    capture.wait_equal(Orders::TABLE)
}

#[test]
fn ddl_that_changes_rows_has_them_copied_again() -> Result<()> {
    let (database, capture) = captured(
        "CREATE TABLE t (id INT PRIMARY KEY, d DECIMAL(6,3), a INT, b INT, s VARCHAR(9)); INSERT INTO t VALUES (1, 1.555, 1, 2, 'é'), (2, 0, 3, 4, NULL)",
    )?;
    for change in [
        "ADD c INT NOT NULL DEFAULT 42",
        "ADD at TIMESTAMP(6) DEFAULT CURRENT_TIMESTAMP(6)",
        "MODIFY d DECIMAL(6,1)",
        "CHANGE a b INT, CHANGE b a INT",
        "CHANGE c renamed INT NOT NULL DEFAULT 42",
        "ADD g INT AS (a + b) VIRTUAL",
        "MODIFY g INT AS (a * b) VIRTUAL",
        "DROP renamed; ALTER TABLE t ADD renamed INT",
        "MODIFY s VARCHAR(9) NOT NULL",
        "CONVERT TO CHARACTER SET ascii",
        "DROP PRIMARY KEY, ADD PRIMARY KEY (a, id)",
    ] {
        database.execute(&format!("SET sql_mode = ''; ALTER TABLE t {change}"))?;
        capture.wait_for_checkpoint()?;
        capture.wait_equal("t").map_err(|error| error.context(change))?;
    }
    Ok(())
}

#[test]
fn ddl_that_only_looks_harmless_ends_equal() -> Result<()> {
    let tables = ["renumbered", "filled", "recased", "0x_log"];
    let setup = tables.map(|table| {
        format!(
            "CREATE TABLE {table} (id INT PRIMARY KEY, Colour TEXT); INSERT INTO {table} VALUES (0, 'red'), (5, NULL)"
        )
    });
    let (database, capture) = captured(&setup.join(";"))?;
    database.execute(
        "ALTER TABLE renumbered MODIFY id INT NOT NULL AUTO_INCREMENT; ALTER TABLE recased MODIFY colour TEXT; TRUNCATE 0x_log;
         SET explicit_defaults_for_timestamp = OFF; ALTER TABLE filled ADD t TIMESTAMP",
    )?;
    tables.iter().try_for_each(|table| capture.wait_equal(table))
}

#[test]
fn a_strict_session_that_fills_nulls_in_ends_equal() -> Result<()> {
    let tables = [("stamped", "TIMESTAMP", ""), ("numbered", "INT", "AUTO_INCREMENT UNIQUE"), ("myisam", "INT", "")];
    let setup = tables.map(|(table, kind, _)| {
        let engine = if table == "myisam" { "MyISAM" } else { "InnoDB" };
        format!(
            "CREATE TABLE {table} (id INT PRIMARY KEY, c {kind} NULL) ENGINE {engine};
             INSERT INTO {table} VALUES (1, 20240101), (2, NULL)"
        )
    });
    let (database, capture) = captured(&setup.join(";"))?;
    for (table, kind, more) in tables {
        // The server may refuse it, which leaves the rows as they are.
        let _ = database.execute(&format!(
            "SET sql_mode = 'STRICT_TRANS_TABLES'; ALTER TABLE {table} MODIFY c {kind} NOT NULL {more}"
        ));
    }
    tables.iter().try_for_each(|(table, ..)| capture.wait_equal(table))
}

#[test]
fn ddl_that_keeps_rows_copies_nothing() -> Result<()> {
    let (database, capture) = captured(
        "CREATE TABLE t (id INT PRIMARY KEY, n INT, s VARCHAR(3), gone INT, d DOUBLE, old TEXT CHARSET latin1);
         INSERT INTO t VALUES (1, 1, 'a', 1, 0.1, X'E98081')",
    )?;
    for change in [
        "ADD c INT, ADD at TIMESTAMP NULL",
        "MODIFY n BIGINT, MODIFY s VARCHAR(300)",
        "DROP gone",
        "ADD INDEX (n), COMMENT 'x'",
        "ENGINE = InnoDB",
        "MODIFY d DOUBLE COMMENT 'x'",
        "MODIFY s VARCHAR(300) NOT NULL, MODIFY n INT UNSIGNED",
        "CONVERT TO CHARACTER SET utf8mb4",
        "DROP PRIMARY KEY, ADD PRIMARY KEY (id DESC)",
    ] {
        database.execute(&format!(
            "ALTER TABLE t {change}; CREATE TABLE IF NOT EXISTS t (other INT); UPDATE t SET n = n + 1"
        ))?;
        capture.wait_for_checkpoint()?;
    }
    capture.wait_for("no copy", |report| report.copies.is_empty())?;
    capture.wait_equal("t")?;
    assert_eq!(capture.operations("t")?, "ruuuuuuuuu");
    Ok(())
}

#[test]
fn new_renamed_and_recreated_tables_are_followed() -> Result<()> {
    let (database, mut capture) =
        captured("CREATE TABLE t (id INT PRIMARY KEY, v INT); INSERT INTO t VALUES (1, 1), (2, 2)")?;
    database.execute("CREATE TABLE `a``b c` (id INT PRIMARY KEY) SELECT id FROM t; ALTER TABLE t RENAME TO 2nd; INSERT INTO 2nd VALUES (3, 3)")?;
    capture.wait_equal("a`b c")?;
    capture.wait_equal("2nd")?;

    capture.reader.kill();
    database.execute(
        "CREATE TABLE brief (id INT PRIMARY KEY); INSERT INTO brief VALUES (1); DROP TABLE brief, 2nd;
         CREATE TABLE 2nd (name VARCHAR(5) PRIMARY KEY); INSERT INTO 2nd VALUES ('new')",
    )?;
    capture.reader.restart()?;
    capture.wait_equal("2nd")?;
    capture
        .wait_for("two tables and no problem", |report| report.tables == 2 && report.table_problems.is_empty())
        .map(drop)
}

#[test]
fn a_statement_in_a_legacy_character_set_names_its_table() -> Result<()> {
    let (database, capture) = captured("CREATE TABLE `订单` (id INT PRIMARY KEY); INSERT INTO `订单` VALUES (1)")?;
    capture.wait_equal("订单")?;
    let mut connection = database.connect()?;
    mysql::prelude::Queryable::query_drop(&mut connection, "SET NAMES gbk")?;
    let truncate =
        format!("SET @s = CONVERT(X'{}b6a9b5a5' USING gbk); PREPARE s FROM @s; EXECUTE s", hex::encode("TRUNCATE "));
    stack::mysql::execute(&mut connection, &truncate)?;
    capture.wait_equal("订单")
}

#[test]
fn ddl_that_was_kept_out_of_the_binlog_is_noticed_at_the_next_row() -> Result<()> {
    let (database, capture) = captured("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1)")?;
    database.execute(
        "SET sql_log_bin = 0; ALTER TABLE t ADD c INT DEFAULT 5; SET sql_log_bin = 1; INSERT INTO t VALUES (2, 6)",
    )?;
    capture.wait_equal("t")
}

#[test]
fn statements_about_other_things_have_no_effect_and_are_never_repeated() -> Result<()> {
    let (database, capture) = captured("CREATE TABLE t (id INT PRIMARY KEY)")?;
    let (other, user) = (MySql::shared()?.database()?, unique("u"));
    database.execute(&format!(
        "CREATE USER {user} IDENTIFIED BY 'first-secret'; ALTER USER {user} IDENTIFIED BY 'second-secret' /*!80014 RETAIN CURRENT PASSWORD */;
         DROP USER {user}; CREATE PROCEDURE p() TRUNCATE t; CREATE VIEW v AS SELECT * FROM t; ANALYZE TABLE t;
         CREATE TABLE {0}.t (id INT); ALTER TABLE {0}.t ADD c INT DEFAULT 1; TRUNCATE {0}.t; INSERT INTO t VALUES (1)",
        other.name
    ))?;
    capture.wait_equal("t")?;
    let report = capture.wait_for("the reader", |report| report.running)?;
    assert_eq!((capture.operations("t")?.as_str(), report.tables, &report.notices[..]), ("c", 1, &[][..]));
    assert!(!format!("{}{:?}", capture.reader.log(), capture.state()?).contains(&user));
    Ok(())
}
