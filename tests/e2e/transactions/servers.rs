//! Transactions and events as MySQL 5.7 and MariaDB log them.

use anyhow::Result;
use syncline_tests::*;

use super::{TABLE, captured, ids, prepare};

fn each_shape_arrives_once(options: MySqlOptions) -> Result<()> {
    let server = MySql::start(options)?;
    let (database, mut capture) =
        captured(&server, &format!("{TABLE}; CREATE TABLE plain LIKE t; ALTER TABLE plain ENGINE = MyISAM"))?;
    for (id, xid) in (1..).zip(["kept", "undone", "kept later"]) {
        prepare(&database, xid, &format!("INSERT INTO t (id) VALUES ({id})"))?;
    }
    database.execute(
        "BEGIN; INSERT INTO t (id) VALUES (4); SAVEPOINT a; INSERT INTO t (id) VALUES (40); ROLLBACK TO a; COMMIT;
         XA COMMIT 'kept'; XA ROLLBACK 'undone'; INSERT INTO plain (id) VALUES (1)",
    )?;
    capture.wait_for_checkpoint()?;
    capture.reader.kill();
    server.restart()?;
    database.execute(
        "XA COMMIT 'kept later';
         XA START 'quick'; INSERT INTO t (id) VALUES (5); XA END 'quick'; XA COMMIT 'quick' ONE PHASE;
         UPDATE t SET s = REPEAT('long ', 50000) WHERE id = 5; DELETE FROM t WHERE id = 5",
    )?;
    capture.reader.restart()?;
    capture.wait_for_checkpoint()?;
    assert_eq!((ids(&capture)?, capture.operations("t")?), (vec![4, 1, 3, 5, 5, 0], "ccccud".into()));
    assert_eq!(capture.operations("plain")?, "c");

    // The reader is behind two changes of the table, so it must look ahead.
    capture.reader.kill();
    database.execute(
        "ALTER TABLE t ADD a INT UNSIGNED; UPDATE t SET a = 4000000000; ALTER TABLE t DROP n; INSERT INTO t (id) VALUES (6)",
    )?;
    capture.reader.restart()?;
    capture.wait_equal("t")
}

#[test]
fn each_shape_arrives_once_from_5_7() -> Result<()> {
    each_shape_arrives_once(MySqlOptions::flavour("5.7-stock")?)
}

#[test]
fn each_shape_arrives_once_from_mariadb_with_compressed_events() -> Result<()> {
    let flags = ["--log-bin-compress", "--log-bin-compress-min-len=10", "--binlog-alter-two-phase"];
    each_shape_arrives_once(flags.into_iter().fold(MySqlOptions::flavour("mariadb-stock")?, MySqlOptions::flag))
}

#[test]
fn mariadbs_own_statements_and_row_metadata_are_read() -> Result<()> {
    let server = MySql::start(MySqlOptions::flavour("mariadb")?.flag("--binlog-checksum=NONE"))?;
    let (database, capture) = captured(
        &server,
        "CREATE TABLE t (id INT PRIMARY KEY, y YEAR, b BIT(3), u TINYINT UNSIGNED, i TINYINT, g POINT,
             l VARCHAR(9) CHARSET latin1, j JSON, e ENUM('a', 'é'), c CHAR(4) CHARSET gbk, x BINARY(16));
         SET GLOBAL mysql56_temporal_format = OFF;
         CREATE TABLE old (id INT PRIMARY KEY, t TIME, d DATETIME, s TIMESTAMP NULL)",
    )?;
    database.execute(
        "SET sql_mode = '';
         INSERT INTO t VALUES (1, 2024, 5, 200, -100, POINT(1, 2), 'é', '{\"a\": 1}', 'é', '中', 'x');
         INSERT INTO old VALUES (1, '-838:59:59', '9999-12-31 23:59:59', '2038-01-19 03:14:07'), (2, '00:00:01', 0, 0);
         SET binlog_alter_two_phase = ON; INSERT INTO t (id, y) VALUES (2, 2024)",
    )?;
    assert!(database.execute("SET binlog_alter_two_phase = ON; ALTER TABLE t DROP l, ADD UNIQUE (y)").is_err());
    database.execute(
        "UPDATE t SET u = 255 WHERE id = 1; CREATE OR REPLACE TABLE made (id INT PRIMARY KEY) SELECT id FROM t",
    )?;
    ["t", "old", "made"].into_iter().try_for_each(|table| capture.wait_equal(table))?;
    assert_eq!([capture.operations("t")?, capture.operations("old")?], ["ccu", "cc"]);
    Ok(())
}
