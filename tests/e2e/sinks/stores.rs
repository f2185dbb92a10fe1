//! What only Redis, ClickHouse or HBase has.

use anyhow::{Result, ensure};
use redis::Commands;
use serde_json::{Value, json};
use syncline_tests::{stack::valkey::Brand, *};

use super::rig::*;

pub fn with_sink(rows: u32, field: &str, store: Value) -> Result<Rig> {
    let mut rig = Rig::new(&numbers("t", rows))?;
    rig.set("/spec/sinks", json!([{"name": "only", field: store}]));
    Ok(rig)
}

/// The sink works as it is, and `check` names what is wrong with a wrong authority or password.
fn is_secured(rig: &Rig, field: &str, pki: &Pki, password: Option<&str>, replica: &dyn Replica) -> Result<()> {
    let [ca, login] = ["tls/ca", "password"].map(|path| format!("/spec/sinks/0/{field}/{path}"));
    let mut right = rig.manifest.clone().set_secret(&ca, &pki.ca);
    if let Some(password) = password {
        right = right.set_secret(&login, password);
        let Outcome { output, .. } = Syncline::check(&right.clone().set_secret(&login, "wrong-s3cret"))?;
        ensure!(output.contains("refused the login") && !output.contains("s3cret"), "{output}");
    }
    let Outcome { code, output } = Syncline::check(&right.clone().set_secret(&ca, &Pki::new()?.ca))?;
    ensure!(code == Some(1) && output.to_lowercase().contains("certificate"), "{output}");
    let _pipeline = Syncline::run(&right)?;
    wait_equal(&rig.db, "t", replica)
}

#[test]
fn redis_takes_tls_and_a_login() -> Result<()> {
    let pki = Pki::new()?;
    let (valkey, address) = Valkey::secured(&pki)?;
    let rig =
        with_sink(5, "redis", json!({"url": format!("rediss://{address}"), "user": Valkey::USER, "key": "t:{id}"}))?;
    let plain = rig.manifest.clone().set("/spec/sinks/0/redis/url", format!("redis://{address}"));
    Syncline::check_refuses(&plain, &["speaks TLS. Write rediss://"])?;
    is_secured(&rig, "redis", &pki, Some(Valkey::PASSWORD), &valkey.keys("t:*", false))
}

#[test]
fn clickhouse_takes_tls_and_a_login() -> Result<()> {
    let house = ClickHouse::shared()?;
    let rig = with_sink(
        5,
        "clickhouse",
        json!({"url": format!("https://{}", house.secured), "database": "secured", "user": ClickHouse::USER}),
    )?;
    is_secured(
        &rig,
        "clickhouse",
        &house.pki,
        Some(ClickHouse::PASSWORD),
        &house.table("secured", &rig.manifest.target("t")),
    )
}

#[test]
fn hbase_takes_tls_and_salts_its_row_keys() -> Result<()> {
    let hbase = HBase::shared()?;
    let rig = with_sink(
        40,
        "hbase",
        json!({"url": format!("https://{}", hbase.secured), "rowKey": "n#{id:04}", "saltBuckets": 4}),
    )?;
    let table = hbase.table("default", &rig.manifest.target("t"));
    is_secured(&rig, "hbase", &hbase.pki, None, &table)?;
    let keys: Vec<_> = table.rows()?.iter().filter_map(|row| Some(row[HBaseTable::KEY].as_str()?.to_owned())).collect();
    assert!(keys[0].starts_with("00:n#00") && keys[39].starts_with("03:n#00"), "{keys:?}");
    Ok(())
}

#[test]
fn a_redis_cluster_is_written_swept_and_refilled() -> Result<()> {
    let cluster = Valkey::cluster(Brand::Valkey, false)?;
    let rig = with_sink(
        3000,
        "redis",
        json!({"url": format!("redis://{}", cluster.nodes[1]), "key": "t:{id}", "ttl": "1h"}),
    )?;
    let (_pipeline, keys) = (rig.run()?, cluster.keys("t:*", false));
    wait_equal(&rig.db, "t", &keys)?;
    let mut node = cluster.connect()?;
    let own: Vec<String> = node.keys("t:*")?;
    assert!((500..1500).contains(&own.len()) && (3000..=3600).contains(&node.ttl::<_, i64>(&own[0])?));
    for change in ["DELETE FROM t WHERE id % 3 = 0", &format!("TRUNCATE t; {}", fill("t", 1, 9))] {
        rig.db.execute(change)?;
        wait_equal(&rig.db, "t", &keys)?;
    }
    Ok(())
}

#[test]
fn a_redis_key_follows_its_column_and_a_strangers_key_survives_a_sweep() -> Result<()> {
    let (valkey, prefix) = (Valkey::shared()?, unique("k"));
    let rig = with_sink(
        3,
        "redis",
        json!({"url": format!("redis://{}", valkey.nodes[0]), "key": format!("{prefix}:{{n}}:{{id}}")}),
    )?;
    let (_pipeline, keys, mut redis) = (rig.run()?, valkey.keys(&format!("{prefix}:*"), false), valkey.connect()?);
    wait_equal(&rig.db, "t", &keys)?;
    rig.db.execute("UPDATE t SET n = 7 WHERE id = 1; UPDATE t SET n = 8 WHERE id = 1")?;
    wait_equal(&rig.db, "t", &keys)?;
    assert!(redis.exists::<_, bool>(format!("{prefix}:8:1"))?);
    redis.set::<_, _, ()>(format!("{prefix}:lock:1"), "{}")?;
    rig.db.execute("TRUNCATE t")?;
    wait_count(&keys, 1)
}
