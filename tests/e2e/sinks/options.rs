//! Edits of the options that targets were made with.

use anyhow::{Result, ensure};
use redis::Commands;
use serde_json::json;
use syncline_tests::*;

use super::rig::*;

fn wait_not_applied(pipeline: &Syncline, sink: &str, texts: &[&str]) -> Result<()> {
    pipeline.wait_for(&format!("sink {sink} to say that it can't apply {texts:?}"), |reports| {
        let problems = &loader(reports, sink)?.table_problems;
        let is_said = |text: &&str| problems.iter().any(|it| it.stalled && it.message.contains(text));
        texts.iter().all(is_said).then_some(())
    })
}

#[test]
fn an_edit_is_applied_or_said_to_be_impossible() -> Result<()> {
    let mut rig =
        Rig::new("CREATE TABLE t (id INT PRIMARY KEY, n INT, title TEXT); INSERT INTO t VALUES (1, 1, 'cats')")?;
    rig.manifest = Store::RedisJson.add_sink(rig.manifest.clone(), Store::RedisJson.address()?)?;
    rig.set("/spec/sinks/0/elasticsearch/index/settings", json!({"max_result_window": 20000}));
    let (mut pipeline, name) = (rig.synced(&["t"])?, rig.manifest.target("t"));

    let title = json!({"type": "text", "fields": {"raw": {"type": "keyword"}}});
    let index = json!({"settings": {"refresh_interval": "7s"}, "mappings": {"properties": {"title": title}}});
    rig.set("/spec/sinks/0/elasticsearch/index", index);
    rig.set("/spec/sinks/1/doris/table/properties/bloom_filter_columns", "n");
    rig.set("/spec/sinks/2/redis/ttl", "1h");
    rig.roll(&mut pipeline)?;
    wait_until(PATIENCE, "the edits to reach the targets and their rows", || {
        let settings = rig.search.get(&format!("/{name}"))?[&name]["settings"]["index"].take();
        ensure!(settings["refresh_interval"] == "7s" && settings["max_result_window"].is_null(), "{settings}");
        ensure!(rig.search.get(&format!("/{name}/_count?q=title.raw:cats"))?["count"] == 1, "the new field is empty");
        let created = rig.doris.sql(&format!("SHOW CREATE TABLE {}", rig.table("t").name))?;
        ensure!(format!("{created:?}").contains("bloom_filter_columns"), "{created:?}");
        ensure!(Valkey::shared()?.connect()?.ttl::<_, i64>(format!("{name}:1"))? > 0, "the key has no ttl");
        Ok(())
    })?;
    wait_healthy(&pipeline)?;

    let possible = rig.manifest.clone();
    rig.set("/spec/sinks/0/elasticsearch/index/settings/number_of_shards", 3);
    rig.set("/spec/sinks/0/elasticsearch/index/mappings/properties/n", json!({"type": "keyword"}));
    rig.set("/spec/sinks/1/doris/table/buckets", 7);
    is_refused(&rig.manifest, &possible, &["number_of_shards", "index.mappings", "table.buckets"])?;
    assert_eq!(Syncline::check(&possible)?.code, Some(0));
    rig.roll(&mut pipeline)?;
    wait_not_applied(&pipeline, SEARCH, &["number_of_shards", "index.mappings"])?;
    wait_not_applied(&pipeline, OLAP, &["table.buckets"])?;
    rig.db.execute("UPDATE t SET n = 2")?;
    rig.wait_equal("t")?;

    rig.drop_doris_table("t")?;
    rig.manifest = rig.manifest.clone().set("/spec/sinks/0", possible.pipeline["spec"]["sinks"][0].clone());
    rig.roll(&mut pipeline)?;
    rig.wait_equal("t")?;
    wait_healthy(&pipeline)
}
