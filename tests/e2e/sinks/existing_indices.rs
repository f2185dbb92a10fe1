//! Indices whose mappings users made.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use syncline_tests::*;

use super::{
    rig::*,
    search::{search_rig, wait_found, wait_verified},
};

fn create(rig: &Rig, properties: Value) -> Result<()> {
    rig.search.put(&format!("/{}", rig.index("t").name), &json!({"mappings": {"properties": properties}})).map(drop)
}

fn date(format: &str) -> Value {
    json!({"type": "date", "format": format})
}

#[test]
fn each_field_gets_the_form_that_it_needs() -> Result<()> {
    for engine in Engine::ALL {
        let mut rig = search_rig(
            engine,
            r#"CREATE TABLE t (id INT PRIMARY KEY, active TINYINT(1), flag BIT(1), paid TINYINT(1), at DATETIME,
                 fine DATETIME(3), stamp TIMESTAMP(3) NULL, day DATE, unix INT, price DECIMAL(9, 2), tags JSON, attrs JSON);
               SET time_zone = '+00:00', sql_mode = '';
               INSERT INTO t VALUES (1, 1, 1, 1, '2025-01-31 08:05:09', '2025-01-31 08:05:09.750', '2025-01-31 08:05:09.750',
                   '2025-01-31', 1738310709, 12.5, '["a", "b"]', '{"size": 7}'),
                 (2, 0, 0, 0, '9999-12-31 23:59:59', NULL, NULL, '0000-00-00', NULL, -0.5, '{"a": 1}', NULL)"#,
        )?;
        let seconds = date("yyyy-MM-dd HH:mm:ss");
        let properties = json!({"active": {"type": "boolean"}, "flag": {"type": "boolean"}, "paid": {"type": "byte"},
            "at": seconds, "fine": seconds, "stamp": date("yyyy-MM-dd HH:mm:ss||epoch_millis"), "day": date("basic_date"),
            "unix": date("epoch_second"), "price": {"type": "double", "coerce": false}, "tags": {"type": "keyword"},
            "attrs": {"properties": {"size": {"type": "integer"}}}});
        create(&rig, properties)?;
        rig.set("/spec/tables/0/from", format!("{}.t", rig.db.name));
        rig.set("/spec/tables/0/columns/cast", json!({"paid": "boolean", "tags": "json", "attrs": "json"}));
        Syncline::check(&rig.manifest)?.ensure(0, &["field fine is yyyy-MM-dd HH:mm:ss, which keeps fewer digits"])?;

        let pipeline = rig.run()?;
        let terms = json!({"active": true, "flag": true, "paid": 1, "at": "2025-01-31 08:05:09", "day": "20250131",
            "fine": "2025-01-31 08:05:09", "stamp": 1_738_310_709_750_u64, "unix": "1738310709", "price": 12.5,
            "tags": "b", "attrs.size": 7});
        for (field, value) in terms.as_object().into_iter().flatten() {
            wait_found(&rig, "t", json!({"term": {field: value}}), &[1])?;
        }
        rig.db.execute("UPDATE t SET active = 2 WHERE id = 2")?;
        wait_found(&rig, "t", json!({"term": {"active": true}}), &[1, 2])?;
        wait_verified(&rig, &pipeline)?;

        // The comparison is no coarser than the field.
        let path = format!("/{}/_doc/1", rig.index("t").name);
        let mut document = rig.search.get(&path)?;
        document["_source"]["fine"] = "2025-01-31 08:05:10".into();
        let same_version = format!("{path}?version_type=external_gte&version={}", document["_version"]);
        if engine == Engine::Elasticsearch {
            rig.search.put(&same_version, &document["_source"])?;
            verify_says(&rig.manifest, 1, "fine")?;
        }
    }
    Ok(())
}

#[test]
fn check_names_the_cast_that_a_field_needs_and_that_is_enough() -> Result<()> {
    let mut rig = search_rig(
        Engine::Elasticsearch,
        r#"CREATE TABLE t (id INT PRIMARY KEY, place POINT SRID 4326, lines_ JSON, at DATETIME, ip INT UNSIGNED);
           INSERT INTO t VALUES (1, ST_GeomFromText('POINT(48.1 11.5)', 4326), '[{"sku": "x"}]', NOW(), 1)"#,
    )?;
    let lines = json!({"type": "nested", "properties": {"sku": {"type": "keyword"}}});
    create(
        &rig,
        json!({"place": {"type": "geo_point"}, "lines_": lines, "at": date("yyyy-MM"), "ip": {"type": "ip"}}),
    )?;
    rig.set("/spec/tables/0/from", format!("{}.t", rig.db.name));
    let fixes = ["{cast: {place: point}}", "{cast: {lines_: json}}", "has the format yyyy-MM,", "field ip of index"];
    Syncline::check_refuses(&rig.manifest, &fixes)?;

    rig.set("/spec/tables/0/columns", json!({"exclude": ["at", "ip"], "cast": {"place": "point", "lines_": "json"}}));
    Syncline::check(&rig.manifest)?.ensure(0, &[])?;
    let pipeline = rig.run()?;
    wait_found(&rig, "t", json!({"geo_distance": {"distance": "1km", "place": {"lat": 48.1, "lon": 11.5}}}), &[1])?;
    wait_found(&rig, "t", json!({"nested": {"path": "lines_", "query": {"term": {"lines_.sku": "x"}}}}), &[1])?;
    wait_verified(&rig, &pipeline)
}

#[test]
fn only_a_new_index_that_nobody_has_decided_about_stops_guessing_fields() -> Result<()> {
    let tables = ["new", "chosen", "open", "t"];
    let create_table = |table| {
        format!(r#"CREATE TABLE {table} (id INT PRIMARY KEY, j JSON); INSERT INTO {table} VALUES (1, '{{"a": 5}}');"#)
    };
    let mut rig = search_rig(Engine::Elasticsearch, &tables.map(create_table).concat())?;
    create(&rig, json!({"id": {"type": "integer"}}))?;
    let entry = |table: &str| json!({"from": format!("{}.{table}", rig.db.name), "columns": {"cast": {"j": "json"}}});
    rig.set("/spec/tables", tables.map(entry).to_vec());
    let entries = json!([{"from": "*.chosen", "index": {"mappings": {"dynamic": "strict"}}},
        {"from": "*.open", "index": {"mappings": {"properties": {"j": {"type": "object"}}}}}, {"from": "*.*"}]);
    rig.set("/spec/sinks/0/tables", entries);
    let _pipeline = rig.run()?;
    for (table, expected) in tables.into_iter().zip([json!("false"), json!("strict"), Value::Null, Value::Null]) {
        wait_found(&rig, table, json!({"term": {"j.a": 5}}), &[1])?;
        let name = rig.index(table).name;
        let dynamic = &rig.search.get(&format!("/{name}"))?[&name]["mappings"]["dynamic"];
        ensure!(*dynamic == expected, "{table} has {dynamic}");
    }
    Ok(())
}

#[test]
fn json_that_has_been_text_is_cast_by_a_rebuild_while_the_old_index_stays_current() -> Result<()> {
    let schema = r#"CREATE TABLE t (id INT PRIMARY KEY, j JSON); INSERT INTO t VALUES (1, '{"color": "red"}')"#;
    let mut rig = search_rig(Engine::Elasticsearch, schema)?;
    rig.set("/spec/tables/0/from", format!("{}.t", rig.db.name));
    let mut pipeline = rig.run()?;
    wait_found(&rig, "t", json!({"match": {"j": "red"}}), &[1])?;
    rig.set("/spec/tables/0/columns/cast/j", "json");
    Syncline::check_refuses(&rig.manifest, &["field j of index", "flattened", "index.revision"])?;

    rig.set("/spec/sinks/0/elasticsearch/index/revision", 1);
    rig.roll(&mut pipeline)?;
    let swap = wait_approval(&pipeline, SEARCH, "delete index")?.id;
    rig.db.execute(r#"INSERT INTO t VALUES (2, '{"color": "red"}')"#)?;
    wait_found(&rig, "t", json!({"match": {"j": "red"}}), &[1, 2])?;
    rig.set("/spec/approvals", vec![swap]);
    rig.roll(&mut pipeline)?;
    wait_found(&rig, "t", json!({"term": {"j.color": "red"}}), &[1, 2])?;
    wait_verified(&rig, &pipeline)
}
