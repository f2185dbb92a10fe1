//! What each sink holds for each of MySQL's values.

use anyhow::Result;
use serde_json::json;
use syncline_tests::*;

use super::rig::*;

pub const EVERY_TYPE: &str = "CREATE TABLE t (id INT PRIMARY KEY,
    i1 TINYINT, u1 TINYINT UNSIGNED, i2 SMALLINT, u2 SMALLINT UNSIGNED, i3 MEDIUMINT, u3 MEDIUMINT UNSIGNED, i4 INT,
    u4 INT UNSIGNED, i8 BIGINT, b1 BIT(1), b63 BIT(63), y YEAR, d DECIMAL(12,2), d38 DECIMAL(38,10), d65 DECIMAL(65,30),
    f FLOAT, g DOUBLE, c CHAR(4), emoji VARCHAR(4), gbk VARCHAR(9) CHARSET gbk, body MEDIUMTEXT, bin BINARY(4),
    vbin VARBINARY(5), blob_ BLOB, e ENUM('lo','😀'), s SET('r','w','x'), j JSON, day DATE, at0 DATETIME,
    at6 DATETIME(6), ts TIMESTAMP(3) NULL, span TIME(6), place GEOMETRY);
    CREATE TABLE wide (id BIGINT UNSIGNED PRIMARY KEY, b64 BIT(64));";

/// The highest values, the lowest, awkward ones, and NULL.
pub fn extremes(first: u32) -> String {
    format!(
        r#"INSERT INTO t VALUES
        ({first}, 127, 255, 32767, 65535, 8388607, 16777215, 2147483647, 4294967295, 9223372036854775807, 1, ~0 >> 1,
         2155, 9999999999.99, CONCAT(REPEAT('9', 28), '.', REPEAT('9', 10)), CONCAT(REPEAT('9', 35), '.', REPEAT('9', 30)),
         3.40282e38, 1.7976931348623157e308, 'abcd', '😀😀😀😀', '订单', REPEAT('é', 40000), X'AB', X'FFFFFFFFFF',
         REPEAT(X'00FF', 30000), 2, 'r,w,x', '{{"a": 1}}', '9999-12-31', '9999-12-31 23:59:59',
         '9999-12-31 23:59:59.999999', '2038-01-19 03:14:07.999', '838:59:59', ST_GeomFromText('POINT(48 11)', 4326)),
        ({first} + 1, -128, 0, -32768, 0, -8388608, 0, -2147483648, 0, -9223372036854775808, 0, 0, 0, -9999999999.99,
         -0.0000000001, -0.000000000000000000000000000001, -1.17549e-38, 5e-324, '', '', '', '', '', '', '', 'lo', '',
         '{{"a": {{"b": 1}}}}', '0001-01-01', '1000-01-01', '1000-01-01 00:00:00.000001', '1970-01-01 00:00:01',
         '-00:00:00.5', ST_GeomFromText('LINESTRING(0 0, 1 1)'));
        INSERT INTO t (id, c, emoji, body, j, f) VALUES
        ({first} + 2, '\\N', 'a\n\t\0', '"day":"0000-00-00",\\', '[1, "two", null]', 0.1), ({first} + 3, NULL, NULL, NULL, NULL, NULL);
        INSERT INTO wide VALUES (~0 - {first}, ~0), ({first}, 0);"#
    )
}

#[test]
fn every_type_reaches_every_sink_from_the_snapshot_and_from_the_binlog() -> Result<()> {
    let mut rig = Rig::new(&format!("{EVERY_TYPE} {}", extremes(1)))?;
    let opensearch = Search::opensearch()?;
    rig.manifest = rig.manifest.clone().search_sink("open", opensearch);
    // This build of Elasticsearch has no unsigned_long.
    let keywords = json!({"mappings": {"properties": {"id": {"type": "keyword"}, "b64": {"type": "keyword"}}}});
    rig.search.put(&format!("/{}", rig.manifest.target("wide")), &keywords)?;
    let pipeline = rig.synced(&["t", "wide"])?;
    rig.db.execute(&format!("{} DELETE FROM wide WHERE id = ~0 - 1", extremes(11)))?;
    for table in ["t", "wide"] {
        rig.wait_equal(table)?;
        wait_equal(&rig.db, table, &opensearch.index(&rig.manifest.target(table)))?;
    }
    assert_eq!(rig.doris_types("t")?["emoji"], "varchar(16)");
    wait_healthy(&pipeline)
}

#[test]
fn vectors_reach_both_sinks() -> Result<()> {
    let server = MySql::start(MySqlOptions::flavour("9")?)?;
    let schema = "CREATE TABLE t (id INT PRIMARY KEY, v VECTOR(3));
        INSERT INTO t VALUES (1, STRING_TO_VECTOR('[0.1, -2, 3e38]')), (2, NULL);";
    let rig = Rig::on(server.database()?, Search::elasticsearch()?, Doris::shared()?, schema)?;
    let _pipeline = rig.synced(&["t"])?;
    rig.db.execute("UPDATE t SET v = STRING_TO_VECTOR('[1e-30]') WHERE id = 2")?;
    rig.wait_equal("t")
}

#[test]
fn keys_of_any_type_stay_apart_and_can_be_deleted() -> Result<()> {
    let rig = Rig::new(
        "CREATE TABLE t (n INT, a VARCHAR(600) COLLATE utf8mb4_0900_bin, b VARBINARY(4), day DATE, ts TIMESTAMP(3),
            d DECIMAL(5,2), f DOUBLE, PRIMARY KEY (day, a, b, ts, d, f));
        INSERT INTO t SELECT 1, a, b, '2025-01-31', '2025-01-31 08:00:00.5', -1.5, 0.1 FROM
            (VALUES ROW(''), ROW('a:b'), ROW('a%3Ab'), ROW('A:b'), ROW('\"\\\\\\n'), ROW(REPEAT('😀', 600))) x (a),
            (VALUES ROW(X''), ROW(X'00')) y (b);",
    )?;
    let _pipeline = rig.synced(&["t"])?;
    rig.db.execute("UPDATE t SET n = 2 WHERE b = ''; DELETE FROM t WHERE b = X'00'")?;
    rig.wait_equal("t")
}

#[test]
fn zero_dates_become_null_and_are_counted() -> Result<()> {
    let rig = Rig::new(
        "SET sql_mode = 'ALLOW_INVALID_DATES';
        CREATE TABLE t (id INT PRIMARY KEY, a DATE NOT NULL, b DATETIME(3) NOT NULL, c TIMESTAMP NULL);
        INSERT INTO t VALUES (1, 0, 0, 0), (2, '2021-00-15', '2021-06-00', NULL);",
    )?;
    let pipeline = rig.synced(&["t"])?;
    rig.db.execute("SET sql_mode = 'ALLOW_INVALID_DATES'; INSERT INTO t VALUES (3, '2021-02-31', '2021-02-28', 0)")?;
    rig.wait_equal("t")?;
    for sink in BOTH {
        assert_eq!(metric(&pipeline, "syncline_loader_nulled_dates_total", sink)?, 7.0);
    }
    Ok(())
}

#[test]
fn a_timestamp_is_the_same_instant_and_a_datetime_is_not_shifted() -> Result<()> {
    let rig = Rig::new(
        "CREATE TABLE t (id INT PRIMARY KEY, ts TIMESTAMP, dt DATETIME); SET time_zone = '+05:00';
        INSERT INTO t VALUES (1, '2025-01-31 13:00:00', '2025-01-31 13:00:00');",
    )?;
    let _pipeline = Syncline::start(&rig.manifest, &["run"], &[("TZ", "EST5")])?;
    rig.wait_equal("t")?;
    assert_eq!(cell(&rig.table("t"), 1, "ts")?.as_deref(), Some("2025-01-31 08:00:00"));
    assert_eq!(cell(&rig.table("t"), 1, "dt")?.as_deref(), Some("2025-01-31 13:00:00"));
    let at = |field: &str, time: &str| json!({"term": {field: time}});
    let query = json!({"query": {"bool": {"filter": [at("ts", "2025-01-31T09:00:00+01:00"), at("dt", "2025-01-31T13:00:00Z")]}}});
    assert_eq!(rig.search.post(&format!("/{}/_count", rig.index("t").name), &query)?["count"], 1);
    Ok(())
}

#[test]
fn a_row_larger_than_a_kafka_message_reaches_both_sinks() -> Result<()> {
    let noise = |kib: u32| {
        format!(
            "(WITH RECURSIVE s (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM s WHERE i < {kib}) \
             SELECT GROUP_CONCAT(RANDOM_BYTES(1024) SEPARATOR '') FROM s)"
        )
    };
    let settings = "SET group_concat_max_len = 1 << 26, cte_max_recursion_depth = 100000;";
    let doris = DorisDouble::start()?;
    doris.limit_strings(64 << 20);
    let rig = Rig::with_doris(
        &doris,
        &format!(
            "{settings} CREATE TABLE t (id INT PRIMARY KEY, b LONGBLOB); INSERT INTO t SELECT 1, {};",
            noise(3 << 10)
        ),
    )?;
    let _pipeline = rig.synced(&["t"])?;
    rig.db.execute(&format!(
        "{settings} INSERT INTO t SELECT 2, {}; INSERT INTO t VALUES (3, 'small'); UPDATE t SET b = REVERSE(b) WHERE id = 1",
        noise(6 << 10)
    ))?;
    rig.wait_equal("t")?;
    rig.wait_until_settled()
}

#[test]
fn odd_names_work_or_stop_only_their_table() -> Result<()> {
    let rig = Rig::new(
        r#"CREATE TABLE `Odd name` (`key` INT PRIMARY KEY, `a.b` INT, `sp ace` TEXT, `q"uote,` DATE);
        INSERT INTO `Odd name` VALUES (1, 2, 'x', '2025-01-31'), (2, 3, 'y', NULL);
        CREATE TABLE ours (id INT PRIMARY KEY, _syncline_version INT); CREATE TABLE meta (_id INT PRIMARY KEY);
        CREATE TABLE tick (id INT PRIMARY KEY, `a``b` INT); INSERT INTO meta VALUES (1); INSERT INTO tick VALUES (1, 2);"#,
    )?;
    let pipeline = rig.run()?;
    wait_equal(&rig.db, "Odd name", &rig.index("odd_name"))?;
    wait_equal(&rig.db, "Odd name", &rig.table("Odd_name"))?;
    wait_equal(&rig.db, "meta", &rig.table("meta"))?;
    wait_equal(&rig.db, "tick", &rig.index("tick"))?;
    wait_stopped(&pipeline, SEARCH, "meta", "reserves the name of column _id")?;
    wait_stopped(&pipeline, OLAP, "tick", "Incorrect column name")?;

    rig.db.execute("CREATE TABLE odd_name (id INT PRIMARY KEY); INSERT INTO odd_name VALUES (7); DELETE FROM `Odd name` WHERE `key` = 1")?;
    for sink in BOTH {
        wait_stopped(&pipeline, sink, "ours", "names like _syncline_version")?;
        wait_stopped(&pipeline, sink, "odd_name", "another name with tables[].to")?;
    }
    wait_equal(&rig.db, "Odd name", &rig.index("odd_name"))?;
    wait_equal(&rig.db, "Odd name", &rig.table("Odd_name"))
}
