//! Targets that were there before Syncline.

use anyhow::Result;
use serde_json::json;
use syncline_tests::*;

use super::rig::*;

const DATED: &str = "CREATE TABLE t (id INT PRIMARY KEY, n INT, day DATE NOT NULL);
    INSERT INTO t VALUES (1, 1, '2025-01-31'), (2, 2, '2025-02-01'), (3, 3, '2025-02-02');";

fn doris_rig(doris: &Doris, definition: &str) -> Result<Rig> {
    let mut rig = Rig::with_doris(doris, DATED)?;
    rig.keep_only(OLAP);
    doris.sql(&format!("CREATE DATABASE {}", rig.manifest.name()))?;
    let distribution = "DISTRIBUTED BY HASH(id) BUCKETS 1 PROPERTIES ('replication_num' = '1')";
    doris.sql(&format!("CREATE TABLE {} {definition} {distribution}", rig.table("t").name))?;
    Ok(rig)
}

#[test]
fn a_doris_table_keeps_its_own_column_and_no_copy_under_an_old_date() -> Result<()> {
    let rig = doris_rig(
        Doris::shared()?,
        "(day DATE NOT NULL, id INT NOT NULL, owner VARCHAR(9) NULL DEFAULT 'nobody', n INT NULL) UNIQUE KEY(day, id) \
         AUTO PARTITION BY RANGE (date_trunc(day, 'month')) ()",
    )?;
    let Outcome { code, output } = Syncline::check(&rig.manifest)?;
    let fix = output.split_once("Run: ").and_then(|(_, rest)| rest.lines().next());
    assert!(code == Some(1) && fix.is_some(), "{output}");
    rig.doris.sql(fix.unwrap_or_default())?;
    rig.doris.sql(&format!("ALTER TABLE {} ADD COLUMN _syncline_version BIGINT NULL", rig.table("t").name))?;
    rig.load_into_doris("t", &json!({"id": 1, "day": "2025-01-31", "owner": "ann", "_syncline_version": 1}))?;

    let (_pipeline, table) = (rig.run()?, rig.table("t"));
    wait_equal(&rig.db, "t", &table)?;
    rig.db.execute(
        "UPDATE t SET n = 9; UPDATE t SET day = day + INTERVAL 1 MONTH WHERE id = 2; DELETE FROM t WHERE id = 3",
    )?;
    wait_equal(&rig.db, "t", &table)?;
    assert_eq!([cell(&table, 1, "owner")?, cell(&table, 2, "owner")?], [Some("ann".into()), Some("nobody".into())]);
    Ok(())
}

#[test]
fn check_refuses_a_wrong_model_with_its_fix_and_names_each_column_that_would_not_fit() -> Result<()> {
    let rig = doris_rig(Doris::shared()?, "(id INT NOT NULL, n INT NULL) DUPLICATE KEY(id)")?;
    let output = Syncline::check(&rig.manifest)?.output;
    assert!(
        output.contains("not of the Unique Key model") && output.contains("CREATE TABLE IF NOT EXISTS"),
        "{output}"
    );

    let rig = Rig::new(DATED)?;
    let mappings = json!({"mappings": {"properties": {"n": {"type": "byte"}, "day": {"type": "date_nanos"}}}});
    rig.search.put(&format!("/{}", rig.index("t").name), &mappings)?;
    let output = Syncline::check(&rig.manifest)?.output;
    assert!(output.contains("field n ") && output.contains("field day "), "{output}");
    Ok(())
}

#[test]
fn a_new_doris_table_and_its_loads_are_as_the_manifest_says() -> Result<()> {
    let doris = DorisDouble::start()?;
    let mut rig = Rig::with_doris(&doris, DATED)?;
    let table = json!({"partitionBy": {"column": "day", "every": "Month"}, "buckets": 7, "replicas": 1,
        "properties": {"compression": "zstd"}, "types": {"n": "LARGEINT"}});
    rig.set("/spec/sinks/1/doris/table", table);
    rig.set("/spec/sinks/1/doris/labelPrefix", "team-a");
    rig.set("/spec/sinks/1/doris/headers/memtable_on_sink_node", "true");
    let _pipeline = rig.synced(&["t"])?;
    rig.db.execute("UPDATE t SET day = '2026-01-01'")?;
    rig.wait_equal("t")?;
    let created = doris.sql(&format!("SHOW CREATE TABLE {}", rig.table("t").name))?[0]["Create Table"].to_string();
    assert!(
        ["date_trunc(`day`, 'month')", "BUCKETS 7", "zstd"].iter().all(|clause| created.contains(clause)),
        "{created}"
    );
    assert_eq!(rig.doris_types("t")?["n"], "largeint");
    assert!(
        doris
            .loads()
            .iter()
            .all(|load| load.label.starts_with("team-a-") && load.headers["memtable_on_sink_node"] == "true")
    );
    Ok(())
}

#[test]
fn an_alias_with_its_own_ids_routing_and_versions_is_taken_over() -> Result<()> {
    let mut rig = Rig::new(DATED)?;
    rig.keep_only(SEARCH);
    let (alias, search) = (rig.index("t").name, rig.search);
    search.put(&format!("/{alias}-000001"), &json!({"settings": {"number_of_shards": 3}, "aliases": {&alias: {}}}))?;
    // Versioned by the clock of one writer, which is ahead, and internally by another.
    let document = |id| json!({"id": id, "n": -1, "day": "2020-01-01"});
    let ahead = jiff::Timestamp::now().as_microsecond() + 60_000_000;
    search.put(&format!("/{alias}/_doc/row-1?routing=1&version_type=external&version={ahead}"), &document(1))?;
    search.put(&format!("/{alias}/_doc/row-2?routing=2"), &document(2))?;
    rig.set("/spec/sinks/0/tables", json!([{"from": "*.t", "key": "row-{id}", "routing": "{n}"}]));
    let _pipeline = rig.run()?;
    wait_equal(&rig.db, "t", &rig.index("t"))?;
    rig.db.execute("UPDATE t SET n = n + 10; UPDATE t SET n = n * 7; DELETE FROM t WHERE id = 3")?;
    wait_equal(&rig.db, "t", &rig.index("t"))?;
    assert_eq!(search.get(&format!("/{alias}/_doc/row-1?routing=77"))?["_index"], format!("{alias}-000001"));
    Ok(())
}

#[test]
fn an_index_template_shapes_a_new_index() -> Result<()> {
    let rig = Rig::new(DATED)?;
    let name = rig.index("t").name;
    let template = json!({"settings": {"number_of_shards": 2}, "mappings": {"properties": {"n": {"type": "keyword"}}}});
    rig.search.put(&format!("/_index_template/{name}"), &json!({"index_patterns": [&name], "template": template}))?;
    let _pipeline = rig.synced(&["t"])?;
    let index = &rig.search.get(&format!("/{name}"))?[&name];
    assert_eq!(
        [&index["settings"]["index"]["number_of_shards"], &index["mappings"]["properties"]["n"]["type"]],
        ["2", "keyword"]
    );
    Ok(())
}

#[test]
fn zones_keep_a_timestamp_the_same_instant_and_place_a_datetime() -> Result<()> {
    let mut rig = Rig::new(
        "CREATE TABLE t (id INT PRIMARY KEY, ts TIMESTAMP, dt DATETIME); SET time_zone = '+05:00';
        INSERT INTO t VALUES (1, '2025-01-31 22:00:00', '2025-01-31 22:00:00');",
    )?;
    rig.set("/spec/timeZone", "Asia/Shanghai");
    rig.set("/spec/sinks/0/tables", json!([{"from": "*.t", "to": "{_target}_{ts:%Y%m}"}]));
    rig.set("/spec/sinks/1/doris/timeZone", "Europe/Berlin");
    let _pipeline = Syncline::start(&rig.manifest, &["run"], &[("TZ", "EST5")])?;
    let (index, table) = (rig.index("t_202502"), rig.table("t"));
    wait_count(&index, 1).and_then(|()| wait_count(&table, 1))?;
    assert_eq!(
        [cell(&table, 1, "ts")?, cell(&table, 1, "dt")?],
        ["2025-01-31 18:00:00", "2025-01-31 22:00:00"].map(|time| Some(time.into()))
    );
    let at = |field: &str, time: &str| json!({"term": {field: time}});
    let query =
        json!({"query": {"bool": {"filter": [at("ts", "2025-01-31T17:00:00Z"), at("dt", "2025-01-31T14:00:00Z")]}}});
    assert_eq!(rig.search.post(&format!("/{}/_count", index.name), &query)?["count"], 1);
    let Outcome { code, output } = verify(&rig.manifest, &[])?;
    assert_eq!(code, Some(0), "{output}");
    Ok(())
}
