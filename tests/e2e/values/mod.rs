//! Every type and character set: the snapshot and the binlog give the same bytes, and those are what SELECT gives.

mod mariadb;
mod random;
mod virtual_columns;

use std::collections::BTreeSet;

use anyhow::Result;
use mysql::prelude::Queryable;
use serde_json::{Value, json};
use syncline_tests::*;

/// A table's columns, and the statements that fill it, in which `@t` stands for its name.
struct Case {
    columns: String,
    fill: String,
}

fn case(columns: &str, rows: &str) -> Case {
    Case { columns: format!("id INT PRIMARY KEY, {columns}"), fill: format!("INSERT INTO @t VALUES {rows}") }
}

/// Fills one table before the reader starts and its twin afterwards. Gives the first case's rows, in the order written.
fn both_paths(cases: &[Case]) -> Result<Vec<Value>> {
    both_paths_on(MySql::shared()?, cases)
}

fn both_paths_on(server: &MySql, cases: &[Case]) -> Result<Vec<Value>> {
    let database = server.database()?;
    let run = |sql: &str, table: &str| {
        database.execute(&format!("SET sql_mode = 'ALLOW_INVALID_DATES'; {}", sql.replace("@t", table)))
    };
    for (index, Case { columns, fill }) in cases.iter().enumerate() {
        run(
            &format!("CREATE TABLE @t ({columns}); CREATE TABLE streamed{index} LIKE @t; {fill}"),
            &format!("copied{index}"),
        )?;
    }
    let capture = Capture::all_of(&database)?;
    for (index, case) in cases.iter().enumerate() {
        run(&case.fill, &format!("streamed{index}"))?;
    }
    capture.wait_for_checkpoint()?;
    for (index, Case { columns, .. }) in cases.iter().enumerate() {
        let images = |table: &str, op| -> Result<BTreeSet<_>> {
            let table = format!("{table}{index}");
            compare(&SourceTable::read(&database, &table)?, &capture.topic.table(&table))
                .map_err(|error| error.context(columns.clone()))?;
            let records = capture.records(&table)?;
            assert!(records.iter().all(|record| record.op == op), "{table} has records of another path: {columns}");
            Ok(records.into_iter().filter_map(|record| Some(record.after?.get().to_owned())).collect())
        };
        let (copied, streamed) = (images("copied", 'r')?, images("streamed", 'c')?);
        assert_eq!(copied.symmetric_difference(&streamed).take(2).collect::<Vec<_>>(), [""; 0], "{columns}");
    }
    capture.records("streamed0")?.iter().map(|record| Ok(record.json()?["after"].take())).collect()
}

fn is_mysql_8(server: &MySql) -> Result<bool> {
    Ok(!server.is_mariadb()? && server.version()?.0 >= 8)
}

fn column<'a>(rows: &'a [Value], name: &str) -> Vec<&'a Value> {
    rows.iter().map(|row| &row[name]).collect()
}

#[test]
fn integers_keep_their_sign_and_years_their_zero() -> Result<()> {
    let columns =
        "y YEAR, a MEDIUMINT UNSIGNED, b BIGINT UNSIGNED, c MEDIUMINT, d TINYINT(1), e BIT(64), f INT(6) ZEROFILL";
    let rows = both_paths(&[case(
        columns,
        "(1, 0, 9000000, ~0, -7, 2, ~0, 5), (2, 1901, 0, 0, -8388608, -128, 1, 0), (3, 2155, 1, 1, 1, 1, 0, 1)",
    )])?;
    assert_eq!(rows[0], json!({"id": 1, "y": 0, "a": 9000000, "b": u64::MAX, "c": -7, "d": 2, "e": u64::MAX, "f": 5}));
    assert_eq!(column(&rows, "y"), [0, 1901, 2155]);
    Ok(())
}

#[test]
fn a_negative_time_keeps_its_sign_and_fraction() -> Result<()> {
    let columns: Vec<_> = (0..=6).map(|digits| format!("t{digits} TIME({digits})")).collect();
    let times = ["-00:00:00.5", "-100:20:30.456789", "-838:59:59", "838:59:59", "-00:00:01.000001", "00:00:00"];
    let rows: Vec<_> =
        times.iter().enumerate().map(|(id, time)| format!("({id}{})", format!(", '{time}'").repeat(7))).collect();
    let rows = both_paths(&[case(&columns.join(", "), &rows.join(", "))])?;
    assert_eq!(
        (&rows[0]["t1"], &rows[1]["t6"], &rows[2]["t0"]),
        (&json!("-00:00:00.5"), &json!("-100:20:30.456789"), &json!("-838:59:59"))
    );
    Ok(())
}

#[test]
fn zero_dates_the_epoch_and_null_stay_apart() -> Result<()> {
    let rows =
        "(1, 0, 0, 0), (2, '2021-00-15', '2021-06-00', NULL), (3, '2021-02-31', '1970-01-01', '1970-01-01 00:00:01')";
    let rows = both_paths(&[case("a DATE NOT NULL, b DATETIME(3) NOT NULL, c TIMESTAMP NULL", rows)])?;
    assert_eq!(
        rows[0],
        json!({"id": 1, "a": "0000-00-00", "b": "0000-00-00T00:00:00.000", "c": "0000-00-00T00:00:00Z"})
    );
    assert_eq!(column(&rows, "c")[1..], [&json!(null), &json!("1970-01-01T00:00:01Z")]);
    Ok(())
}

#[test]
fn enums_and_sets_are_their_labels() -> Result<()> {
    let members: Vec<_> = (0..64).map(|member| format!("'m{member}'")).collect();
    let many: Vec<_> = (0..300).map(|label| format!("'l{label}'")).collect();
    let columns = format!(
        r"e ENUM('lo','a,b','it''s','c\\d\n'), s SET('r','w','x'), n ENUM('2','1'), g ENUM('订单','客户') CHARSET gbk, big SET({}), wide ENUM({}),
          u ENUM('é','ü') CHARSET utf16, b ENUM('x','y') CHARSET binary, blank SET('','a')",
        members.join(","),
        many.join(",")
    );
    let rows = "(1, 'a,b', 'r,x', '1', '客户', 'm0,m63', 'l299', 'ü', 'y', 3), (2, 'none', '', 1, 1, '', 1, 1, 1, 1), (3, 3, 7, 2, 2, 1, 1, 1, 1, 2), (4, 4, 1, 1, 1, 1, 1, 1, 1, 0)";
    let rows = both_paths(&[case(&columns, rows)])?;
    assert_eq!(column(&rows, "e"), ["a,b", "", "it's", "c\\d\n"]);
    assert_eq!([&rows[0]["s"], &rows[0]["n"], &rows[0]["g"], &rows[0]["big"]], ["r,x", "1", "客户", "m0,m63"]);
    Ok(())
}

#[test]
fn a_label_that_the_catalog_garbles_still_arrives_whole() -> Result<()> {
    let database = MySql::shared()?.database()?;
    // In strict mode, older servers take the garbled labels for duplicates.
    database.execute(
        "SET sql_mode = ''; CREATE TABLE t (id INT PRIMARY KEY, e ENUM('🙂','🙁','?','ok') COLLATE utf8mb4_bin); INSERT INTO t VALUES (1, 1)",
    )?;
    let capture = Capture::all_of(&database)?;
    database.execute("INSERT INTO t VALUES (2, 2), (3, 3), (4, 4), (5, 1); DELETE FROM t WHERE id = 1")?;
    capture.wait_equal("t")?;
    assert!(
        capture
            .records("t")?
            .iter()
            .any(|record| record.after.as_ref().is_some_and(|after| after.get() == r#"{"id":2,"e":"🙁"}"#))
    );
    Ok(())
}

#[test]
fn every_character_set_reads_as_the_server_converts_it() -> Result<()> {
    let charsets: Vec<String> =
        MySql::shared()?.connect()?.query("SELECT CHARACTER_SET_NAME FROM information_schema.CHARACTER_SETS")?;
    assert!(charsets.len() >= 40);
    // Whatever each set has of all the first plane and a sample of the others, and for the small ones every byte.
    let points = (1..0x1_0000).chain((0x1_0000..0x11_0000).step_by(997)).filter_map(char::from_u32);
    let (unicode, bytes) = (hex::encode(points.collect::<String>()), hex::encode((0..=255).collect::<Vec<u8>>()));
    let cases = charsets.iter().filter(|name| *name != "binary").map(|name| {
        let raw = format!("IF(LENGTH(CONVERT('a' USING {name})) = 1, CONVERT(X'{bytes}' USING {name}), NULL)");
        let row = format!("(1, CONVERT(_utf8mb4 X'{unicode}' USING {name}), {raw}, CONVERT('订单 é ' USING {name}))");
        case(&format!("a MEDIUMTEXT CHARSET {name}, b VARCHAR(256) CHARSET {name}, c CHAR(100) CHARSET {name}"), &row)
    });
    let gbk = case("a VARCHAR(9) CHARSET gbk, b TEXT CHARSET utf8mb4", "(1, '订单', '订单')");
    let rows = both_paths(&[gbk].into_iter().chain(cases).collect::<Vec<_>>())?;
    assert_eq!(rows, [json!({"id": 1, "a": "订单", "b": "订单"})]);
    Ok(())
}

#[test]
fn a_binary_key_keeps_its_trailing_zeros() -> Result<()> {
    let database = MySql::shared()?.database()?;
    database.execute(
        "CREATE TABLE t (k BINARY(4) PRIMARY KEY, v VARBINARY(4)); INSERT INTO t VALUES (X'AB000000', X'01')",
    )?;
    let capture = Capture::all_of(&database)?;
    database.execute("UPDATE t SET v = X'0200'")?;
    capture.wait_equal("t")?;
    let keys: Vec<_> = capture.records("t")?.into_iter().map(|record| record.key).collect();
    assert_eq!(keys, vec![format!(r#"["shop/{}.t","qwAAAA=="]"#, database.name); 2]);
    Ok(())
}

#[test]
fn decimals_keep_their_exact_digits() -> Result<()> {
    let nines = format!("{}.{}", "9".repeat(35), "9".repeat(30));
    let rows = format!("(1, -{nines}, 0.000000001, -0.001, 12.5, 0), (2, {nines}, -0.999999999, 0, 0, -1000000000)");
    let rows = both_paths(&[case(
        "a DECIMAL(65,30), b DECIMAL(9,9), c DECIMAL(12,3), d DECIMAL(8,2) ZEROFILL, e DECIMAL(18,0)",
        &rows,
    )])?;
    assert_eq!(
        rows[0],
        json!({"id": 1, "a": format!("-{nines}"), "b": "0.000000001", "c": "-0.001", "d": "12.50", "e": "0"})
    );
    Ok(())
}

#[test]
fn values_survive_a_stream_that_arrives_in_odd_pieces() -> Result<()> {
    let database = MySql::shared()?.database()?;
    let rows = |from: usize| {
        (from..from + 150).map(|id| format!("({id}, REPEAT('x', {}), {id}.007)", id % 61)).collect::<Vec<_>>().join(",")
    };
    database.execute(&format!(
        "CREATE TABLE t (id INT PRIMARY KEY, s VARCHAR(70), d DECIMAL(12,3)); INSERT INTO t VALUES {}",
        rows(0)
    ))?;
    let proxy = Proxy::start(database.address)?;
    proxy.split(true);
    let capture = Capture::copied(&database, Capture::manifest(&database)?.mysql_at(proxy.address))?;
    database.execute(&format!("INSERT INTO t VALUES {}", rows(150)))?;
    capture.wait_equal("t")
}

#[test]
fn json_is_the_text_that_select_gives() -> Result<()> {
    if MySql::shared()?.is_mariadb()? {
        let rows = both_paths(&[case("j JSON", r#"(1, '{"b":1.0,  "a":"🙂"}'), (2, 'null')"#)])?;
        assert_eq!(column(&rows, "j"), [r#"{"b":1.0,  "a":"🙂"}"#, "null"]);
        return Ok(());
    }
    let documents = [
        "JSON_OBJECT('p', 19.90, 'd', CAST('2020-02-03 04:05:06' AS DATETIME), 'z', TIME'00:00:00', 'b', X'CAFE')",
        "JSON_ARRAY(DATE'2020-02-03', TIME'-100:20:30.5', CAST(-0.001 AS DECIMAL(20,10)), CAST(REPEAT('x', 200) AS BINARY), b'101')",
        "'[1.0, 1e15, 1e14, 123456789012345678.0, 1234567890123456.7, 1e-15, 1e-16, -0.0, 5e-324, 1.7976931348623157e308]'",
        "'[-32768, 65535, -2147483648, 4294967295, -9223372036854775808, 18446744073709551615, true, false, null, {}, []]'",
        r#"'{"bb": "\\u0001\\u001f\\u007f\\"\\\\/\\b\\f\\n\\r\\t", "a": "🙂", "": 1}'"#,
        "JSON_OBJECT('large', REPEAT('x', 70000), 'n', 70000, 'in', JSON_ARRAY(1, 70000))",
        "CONCAT(REPEAT('[', 99), '1', REPEAT(']', 99))",
        "'null'",
        "'\"text\"'",
    ];
    let rows: Vec<_> = documents.iter().enumerate().map(|(id, document)| format!("({id}, {document})")).collect();
    let never_set =
        Case { columns: "id INT PRIMARY KEY, j JSON NOT NULL".into(), fill: "INSERT INTO @t (id) VALUES (1)".into() };
    let rows = both_paths(&[case("j JSON", &rows.join(", ")), never_set])?;
    // MySQL 5.7 takes a hexadecimal literal for another type.
    assert_eq!(
        rows[0]["j"].as_str().unwrap_or_default().replace("type16", "type15"),
        r#"{"b": "base64:type15:yv4=", "d": "2020-02-03 04:05:06.000000", "p": 19.90, "z": "00:00:00.000000"}"#
    );
    Ok(())
}

#[test]
fn a_timestamp_is_one_instant_whatever_the_servers_zone_and_modes() -> Result<()> {
    let hostile = [
        "--default-time-zone=+02:00",
        "--sql-mode=ANSI,NO_BACKSLASH_ESCAPES,PAD_CHAR_TO_FULL_LENGTH,TRADITIONAL",
        "--character-set-server=latin1",
    ];
    let server = MySql::start(hostile.into_iter().fold(MySqlOptions::from_env()?, MySqlOptions::flag))?;
    let database = server.database()?;
    database.execute(
        "CREATE TABLE t (id INT PRIMARY KEY, s TIMESTAMP NULL, d DATETIME, c CHAR(4), n INT);
         INSERT INTO t VALUES (1, '2023-10-29 00:30:00', '2023-10-29 00:30:00', 'é', 0), (2, '2023-10-29 01:30:00', '2023-10-29 01:30:00', 'é', 0)",
    )?;
    let capture = Capture::all_of(&database)?;
    database.execute("UPDATE t SET n = 1")?;
    capture.wait_for_checkpoint()?;
    let records = capture.records("t")?;
    assert_eq!(records.len(), 4);
    for record in records {
        let row = record.json()?["after"].take();
        let time = if row["id"] == 1 { "2023-10-29T00:30:00" } else { "2023-10-29T01:30:00" };
        assert_eq!([&row["s"], &row["d"], &row["c"]], [&format!("{time}Z"), time, "é"]);
    }
    Ok(())
}

#[test]
fn geometry_keeps_its_srid_and_axis_order() -> Result<()> {
    let rows = "(1, ST_GeomFromText('POINT(48 11)', 4326), 'é'), (2, ST_GeomFromText('LINESTRING(3 4, 5 6)'), 'é')";
    let rows = both_paths(&[case("g GEOMETRY, after_it VARCHAR(3) CHARSET latin1", rows)])?;
    // Only MySQL 8 reads this system's coordinates latitude first.
    let wkb =
        if is_mysql_8(MySql::shared()?)? { "AQEAAAAAAAAAAAAmQAAAAAAAAEhA" } else { "AQEAAAAAAAAAAABIQAAAAAAAACZA" };
    assert_eq!(rows[0]["g"], json!({"srid": 4326, "wkb": wkb}));
    Ok(())
}

#[test]
fn invisible_columns_are_copied_and_internal_ones_are_not() -> Result<()> {
    let database = MySql::shared()?.database()?;
    let (key, first) = ("my_row_id SERIAL PRIMARY KEY", "a INT, g INT AS (a * 2) VIRTUAL");
    database.execute(&match database.version()?.0 {
        _ if database.is_mariadb()? => {
            format!("CREATE TABLE t ({key} INVISIBLE, {first}, h INT INVISIBLE, j JSON, UNIQUE (j))")
        }
        5 => format!("CREATE TABLE t ({key}, {first}, h INT, j JSON, KEY (g))"),
        _ => format!(
            "SET sql_generate_invisible_primary_key = ON;
             CREATE TABLE t ({first}, h INT INVISIBLE, j JSON, KEY ((a + 1)), KEY ((CAST(j AS UNSIGNED ARRAY))))"
        ),
    })?;
    database.execute("ALTER TABLE t ADD last_one INT; INSERT INTO t (a, h, j, last_one) VALUES (1, 5, '[1]', 9)")?;
    let capture = Capture::all_of(&database)?;
    database.execute("UPDATE t SET h = 6")?;
    capture.wait_equal("t")?;
    assert_eq!(capture.operations("t")?, "ru");
    let update = capture.records("t")?[1].json()?;
    assert_eq!(update["before"], json!({"my_row_id": 1, "a": 1, "g": 2, "h": 5, "j": "[1]", "last_one": 9}));
    Ok(())
}

#[test]
fn random_tables_and_values_agree_with_select() -> Result<()> {
    agree_on_random_tables(MySql::shared()?, 25)
}

#[test]
fn random_tables_agree_with_select_on_5_7_and_mariadb() -> Result<()> {
    [MySql::shared_5_7()?, MySql::shared_mariadb()?].iter().try_for_each(|server| agree_on_random_tables(server, 15))
}

fn agree_on_random_tables(server: &MySql, count: usize) -> Result<()> {
    let (is_mariadb, (major, ..)) = (server.is_mariadb()?, server.version()?);
    let types = random::Types { is_mariadb, has_vectors: !is_mariadb && major >= 9, keeps_wide_labels: major > 5 };
    let mut random = fastrand::Rng::with_seed(0x5eed);
    let cases: Vec<_> = (0..count).map(|_| random::table(&mut random, types)).collect();
    assert!(!both_paths_on(server, &cases)?.is_empty());
    Ok(())
}
