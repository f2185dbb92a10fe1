//! The types, collations and kinds of table that only MariaDB has.

use anyhow::{Result, ensure};
use serde_json::json;
use syncline_tests::*;

use super::{both_paths_on, case};

#[test]
fn uuids_and_addresses_are_the_text_that_select_gives() -> Result<()> {
    let addresses =
        "::,::1,::1:2,::ffff:0:0,::ffff:1.2.3.4,1::,1:0:2:3:4:5:6:7,1:0:0:2:3:0:0:4,1:0:2:0:0:0:3:0,a:b:c:d:e:f:1:2";
    let rows = addresses
        .split(',')
        .enumerate()
        .map(|(id, address)| format!("({id}, '123e4567-e89b-{id}2d3-a456-426614170000', '{address}', '10.{id}.0.0')"));
    let rows =
        both_paths_on(MySql::shared_mariadb()?, &[case("u UUID, a INET6, b INET4", &Vec::from_iter(rows).join(", "))])?;
    assert_eq!(
        rows[2],
        json!({"id": 2, "u": "123e4567-e89b-22d3-a456-426614170000", "a": "::0.1.0.2", "b": "10.2.0.0"})
    );
    Ok(())
}

#[test]
fn its_own_keys_and_collations_are_copied_in_chunks_and_followed() -> Result<()> {
    let database = MySql::shared_mariadb()?.database()?;
    let texts = "('a'), ('a '), ('a\\t'), ('A'), ('é'), ('e'), (''), (' '), ('ß'), ('ss'), ('订单'), ('b')";
    let tables = [
        ("uuids", "k UUID PRIMARY KEY", "SELECT MD5(seq) FROM seq_1_to_20 UNION SELECT UUID() FROM seq_1_to_9".into()),
        ("addresses", "k INET6 PRIMARY KEY", "SELECT UNHEX(MD5(seq)) FROM seq_1_to_20".into()),
        ("uca", "k VARCHAR(9) COLLATE utf8mb4_uca1400_ai_ci PRIMARY KEY", format!("VALUES {texts}")),
        ("no_pad", "k VARCHAR(9) COLLATE utf8mb4_uca1400_nopad_as_cs PRIMARY KEY", format!("VALUES {texts}")),
        ("no_pad_bin", "k VARCHAR(9) COLLATE utf8mb4_nopad_bin PRIMARY KEY", format!("VALUES {texts}")),
        (
            "ignored",
            "k VARCHAR(9) NOT NULL, UNIQUE (k DESC), l TEXT, UNIQUE (l), KEY (l(3)) IGNORED",
            format!("VALUES {texts}"),
        ),
    ];
    for (table, key, rows) in &tables {
        database.execute(&format!("CREATE TABLE {table} ({key}, n INT); INSERT IGNORE INTO {table} (k) {rows}"))?;
    }
    let capture =
        Capture::copied(&database, Capture::manifest(&database)?.set("/spec/sources/0/snapshot/chunkRows", 2))?;
    for (table, ..) in tables {
        capture.wait_equal(table)?;
        // A minimal image has its rows read again by their keys.
        database
            .execute(&format!("UPDATE {table} SET n = 1; SET binlog_row_image = MINIMAL; UPDATE {table} SET n = 2"))?;
        capture.wait_equal(table)?;
        ensure!(capture.operations(table)?.contains('u'), "no change to {table} came from the binlog");
    }
    Ok(())
}

#[test]
fn what_its_binlog_does_not_give_exactly_is_refused_by_name_while_the_rest_flows() -> Result<()> {
    let server = MySql::start(MySqlOptions::flavour("mariadb")?)?;
    let database = server.database()?;
    database.execute(
        "CREATE TABLE versioned (id INT PRIMARY KEY) WITH SYSTEM VERSIONING; CREATE SEQUENCE numbers NOCACHE;
         CREATE TABLE unpadded (k CHAR(9) COLLATE utf8mb4_nopad_bin PRIMARY KEY);
         CREATE TABLE packed (id INT PRIMARY KEY, body TEXT COMPRESSED);
         CREATE TABLE t (id INT PRIMARY KEY DEFAULT NEXTVAL(numbers), u UUID);
         SET GLOBAL mysql56_temporal_format = OFF; CREATE TABLE fractions (id INT PRIMARY KEY, at TIME(3));
         CREATE TABLE child (id INT PRIMARY KEY, FOREIGN KEY (id) REFERENCES fractions (id) ON DELETE CASCADE);
         CREATE TABLE old (id INT PRIMARY KEY, a DATETIME, b TIME, c TIMESTAMP NULL);
         INSERT INTO old VALUES (1, '2024-02-29 23:59:58', '-838:59:59', '2038-01-19 03:14:07')",
    )?;
    let refusals = ["versioned is system-versioned", "column body of", "column at of", "CHAR column k"];
    let capture = Capture::start(&database, Capture::manifest(&database)?)?;
    Syncline::check_refuses(&capture.manifest, &refusals)?;
    capture.wait_equal("old")?;
    database.execute(
        "INSERT INTO versioned VALUES (1); INSERT INTO packed VALUES (1, REPEAT('x', 999)); INSERT INTO fractions VALUES (1, 1.5);
         SET sql_mode = ''; INSERT INTO old SELECT 2, a, b, c FROM old; INSERT INTO old VALUES (3, 0, '-00:00:01', 0);
         INSERT INTO t (u) VALUES (UUID()), (UUID()); INSERT INTO child VALUES (1)",
    )?;
    capture.wait_equal("child")?;
    database.execute("DELETE FROM fractions")?;
    capture.wait_equal("child")?;
    capture.wait_equal("t")?;
    capture.wait_equal("old")?;
    assert_eq!(capture.operations("old")?, "rcc");
    capture.wait_for("just those refusals", |report| {
        let is_named = |words: &&str| report.table_problems.iter().any(|problem| problem.message.contains(words));
        report.table_problems.len() == refusals.len() && refusals.iter().all(is_named)
    })?;
    for table in ["versioned", "packed", "fractions", "numbers"] {
        assert_eq!(capture.operations(table)?, "", "{table}");
    }
    Ok(())
}
