//! Columns that `columns.cast` gives another form.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use syncline_tests::*;

const ROWS: &str = r#"(1, '{"b": [1, 2.5, {"c": null}], "a": "é \\" ]"}', ' {"k" : 1} ', 1, b'1', 'red,blue', ST_GeomFromText('POINT(48.1 11.5)', 4326)),
    (2, '"text"', '[]', 0, b'0', '', POINT(-3, 0.25)), (3, 'null', '18446744073709551615', -2, NULL, 'blue', NULL),
    (4, NULL, NULL, NULL, NULL, NULL, NULL)"#;

/// The rows as MySQL itself would give them in those forms.
fn expected(database: &Database, attrs: &str) -> Result<Value> {
    let rows: String = database.value(&format!(
        r#"SELECT JSON_OBJECTAGG(id, JSON_OBJECT('id', id, '{attrs}', {attrs}, 'body', CAST(body AS JSON),
             'active', IF(active IS NULL, NULL, CAST(active IS TRUE AS JSON)), 'flag', CAST(flag = 1 AS JSON),
             'colors', CAST(IF(colors = '', '[]', CONCAT('["', REPLACE(colors, ',', '","'), '"]')) AS JSON),
             'place', CASE ST_SRID(place) WHEN 0 THEN JSON_OBJECT('lon', ST_X(place), 'lat', ST_Y(place))
                      WHEN 4326 THEN JSON_OBJECT('lon', ST_Longitude(place), 'lat', ST_Latitude(place)) END)) FROM t"#
    ))?;
    Ok(serde_json::from_str(&rows)?)
}

#[test]
fn casts_give_mysqls_own_values_from_a_copy_and_from_the_binlog_and_follow_a_rename() -> Result<()> {
    let database = MySql::shared()?.database()?;
    database.execute(&format!(
        "CREATE TABLE t (id INT PRIMARY KEY, attrs JSON, body TEXT, active TINYINT(1), flag BIT(1),
                         colors SET('red', 'blue'), place GEOMETRY);
         INSERT INTO t VALUES {ROWS}"
    ))?;
    let cast = json!({"attrs": "json", "body": "json", "active": "boolean", "flag": "boolean", "colors": "list", "place": "point"});
    let table = json!({"from": format!("{}.t", database.name), "columns": {"cast": cast}});
    let manifest = Capture::manifest(&database)?.set("/spec/tables", json!([table]));
    Syncline::check_refuses(&manifest.clone().set("/spec/tables/0/columns/cast/body", "list"), &["body", "SET"])?;
    let capture = Capture::copied(&database, manifest)?;
    let wait_equal = |attrs: &str| {
        let expected = expected(&database, attrs)?;
        wait_until(PATIENCE, "the records", || {
            let rows = capture.swept_rows()?.remove("t").unwrap_or_default();
            let found = Value::from_iter(rows.into_iter().map(|row| (row["id"].to_string(), json!(row))));
            ensure!(found == expected, "{found} is not {expected}");
            Ok(())
        })
    };
    wait_equal("attrs")?;
    database.execute("INSERT INTO t SELECT id + 10, attrs, body, active, flag, colors, place FROM t")?;
    wait_equal("attrs")?;

    // A value that has no such form holds back its own row, and no other.
    database.execute("UPDATE t SET body = 'secret' WHERE id = 1; UPDATE t SET active = 1 WHERE id = 2")?;
    let problem = capture.wait_for_problem("TransformFailed")?;
    assert!(problem.contains("body") && problem.contains("not JSON") && !problem.contains("secret"), "{problem}");
    database.execute("UPDATE t SET body = '1' WHERE id = 1; ALTER TABLE t RENAME COLUMN attrs TO details")?;
    wait_equal("details")
}
