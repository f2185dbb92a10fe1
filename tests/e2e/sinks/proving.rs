//! `syncline check --write`. The conformance tests run it against every store.

use std::{
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
};

use anyhow::{Context, Result, ensure};
use axum::{Router, extract::DefaultBodyLimit, http::Uri};
use nix::sys::signal::Signal;
use redis::Commands;
use serde_json::json;
use syncline_tests::{
    stack::{clickhouse::ClickHouseOptions, network},
    *,
};

use super::rig::*;

const STEPS_OF_EVERY_STORE: [&str; 9] = [
    "keep the highest and lowest values of each type",
    "ignore a stale write and a stale delete",
    "delete a row, and insert it again",
    "ignore a stale write after a delete",
    "scan",
    "widen a column",
    "drop a column",
    "keep children",
    "count and sweep old rows",
];

fn check_write(store: Store, manifest: &Manifest) -> Result<Outcome> {
    Syncline::finish(&["check", "--write", "--sink", &store.name()], &manifest.to_yaml())
}

fn scratch_name(output: &str) -> Result<&str> {
    output
        .lines()
        .find_map(|line| Some(line.split_once(": create ")?.1))
        .with_context(|| format!("no target in {output}"))
}

fn has_database(house: &ClickHouse, manifest: &Manifest) -> Result<bool> {
    Ok(house.sql("SHOW DATABASES")?.iter().any(|row| row["name"] == manifest.name()))
}

/// For a manifest whose database or namespace does not exist yet.
pub fn passes_and_leaves_nothing(store: Store, manifest: &Manifest) -> Result<()> {
    let steps = STEPS_OF_EVERY_STORE.map(|step| format!("ok   sink {}: {step}", store.name()));
    let output = check_write(store, manifest)?.ensure(0, &steps.each_ref().map(String::as_str))?;
    let name = scratch_name(&output)?;
    let has_keys =
        |server: &Valkey| anyhow::Ok(!server.connect()?.keys::<_, Vec<Vec<u8>>>(format!("*{name}*"))?.is_empty());
    let is_left = match store {
        Store::RedisJson | Store::RedisHash => has_keys(Valkey::shared()?)?,
        Store::Redis8Json | Store::Redis8Hash => has_keys(Valkey::shared_redis()?)?,
        Store::Elasticsearch => Search::elasticsearch()?.get(&format!("/{name}*"))? != json!({}),
        Store::OpenSearch => Search::opensearch()?.get(&format!("/{name}*"))? != json!({}),
        Store::ClickHouse => has_database(ClickHouse::shared()?, manifest)?,
        Store::HBase => HBase::shared()?.has_namespace(manifest.name())?,
        _ => store.doris()?.sql(&format!("SHOW TABLES FROM `{}`", manifest.name())).is_ok(),
    };
    ensure!(!is_left, "something is left of {name}");
    Ok(())
}

fn manifest_at(address: SocketAddr) -> Result<Manifest> {
    Store::ClickHouse.add_sink(Rig::new(&numbers("t", 1))?.manifest.unset("/spec/sinks"), address)
}

/// Passes each request on to the shared ClickHouse, with the body that `change` gives. That may block.
fn go_between(change: impl Fn(String) -> String + Send + Sync + 'static) -> Result<SocketAddr> {
    let (house, address, change) = (ClickHouse::shared()?.address, network::free_address()?, Arc::new(change));
    let client = reqwest::Client::builder().no_proxy().build()?;
    let pass_on = move |uri: Uri, body: String| async move {
        let body = tokio::task::spawn_blocking(move || change(body)).await.expect("the change does not panic");
        let answer = client.post(format!("http://{house}{uri}")).body(body).send().await.expect("ClickHouse is up");
        (answer.status(), answer.bytes().await.unwrap_or_default())
    };
    let listener = background().block_on(tokio::net::TcpListener::bind(address))?;
    let router = Router::new().fallback(pass_on).layer(DefaultBodyLimit::disable());
    background().spawn(axum::serve(network::without_delay(listener), router).into_future());
    Ok(address)
}

#[test]
fn older_versions_of_clickhouse_pass() -> Result<()> {
    for version in ["24.8", "25.8", "26.7"] {
        let house = ClickHouse::of_version(version)?;
        check_write(Store::ClickHouse, &manifest_at(house.address)?)?.ensure(0, &["rename a column"])?;
    }
    Ok(())
}

#[test]
fn a_store_that_lets_the_last_write_win_fails_just_the_steps_that_need_versions() -> Result<()> {
    const VERSION: &str = "\"_syncline_version\":";
    let highest = AtomicU64::new(0);
    let manifest = manifest_at(go_between(move |body| {
        let Some(sent) = body.split_once(VERSION).and_then(|(_, rest)| rest[..16].parse::<u64>().ok()) else {
            return body;
        };
        let earlier = highest.fetch_max(sent, Ordering::Relaxed);
        body.replace(&format!("{VERSION}{sent}"), &format!("{VERSION}{}", earlier.max(sent)))
    })?)?;
    let texts = [
        "in row 20, n is 1 in place of 2",
        "row 40 is there",
        "does not keep each row's highest version",
        "2 problems",
    ];
    check_write(Store::ClickHouse, &manifest)?.ensure(1, &texts)?;
    ensure!(!has_database(ClickHouse::shared()?, &manifest)?);
    Ok(())
}

#[test]
fn a_store_that_changes_a_value_fails_with_the_column() -> Result<()> {
    let manifest = manifest_at(go_between(|body| body.replace("9007199254740993", "9007199254740992"))?)?;
    let texts = ["c_bigint is 9007199254740992 in place of 9007199254740993", "1 problem."];
    check_write(Store::ClickHouse, &manifest)?.ensure(1, &texts).map(drop)
}

#[test]
fn a_user_without_alter_is_told_so_and_one_who_may_not_drop_creates_nothing() -> Result<()> {
    let cases = [
        (
            "SELECT, INSERT, CREATE, DROP",
            ["FAIL sink clickhouse: add a column", "ok   sink clickhouse: count and sweep"],
        ),
        ("SELECT, INSERT, CREATE, ALTER", ["FAIL sink clickhouse: may drop", "1 problem."]),
    ];
    for (privileges, texts) in cases {
        let house = ClickHouse::start(&ClickHouseOptions {
            grant: Some(format!("{privileges} ON *.*")),
            ..Default::default()
        })?;
        let manifest = manifest_at(house.address)?;
        let output = check_write(Store::ClickHouse, &manifest)?.ensure(1, &texts)?;
        ensure!(output.contains("user needs: GRANT") && !has_database(&house, &manifest)?, "{output}");
    }
    Ok(())
}

#[test]
fn an_interruption_while_the_target_is_created_leaves_nothing() -> Result<()> {
    static IS_HELD: AtomicBool = AtomicBool::new(false);
    let manifest = manifest_at(go_between(|body| {
        if body.starts_with("CREATE TABLE") {
            IS_HELD.store(true, Ordering::Relaxed);
            let _ = wait_until(PATIENCE, "the release", || {
                (!IS_HELD.load(Ordering::Relaxed)).then_some(()).context("held")
            });
        }
        body
    })?)?;
    let (mut check, _files) = Syncline::command(&manifest, &["check", "--write", "--sink", "clickhouse"])?;
    wait_until(PATIENCE, "the statement", || IS_HELD.load(Ordering::Relaxed).then_some(()).context("it has not come"))?;
    check.signal(Signal::SIGINT)?;
    wait_until(PATIENCE, "the check to notice", || check.log().find("Stopping").context("it has not"))?;
    IS_HELD.store(false, Ordering::Relaxed);
    let outcome = Outcome { code: check.wait_for_exit()?.code(), output: check.log() };
    let output = outcome.ensure(1, &["ok   sink clickhouse: drop syncline_check_", "interrupted"])?;
    ensure!(!output.contains("load rows") && !has_database(ClickHouse::shared()?, &manifest)?, "{output}");
    Ok(())
}

#[test]
fn it_needs_no_source_and_leaves_a_running_pipelines_targets_and_options_alone() -> Result<()> {
    let mut rig =
        Rig::new("CREATE TABLE t (id INT PRIMARY KEY, day DATE NOT NULL); INSERT INTO t VALUES (1, '2025-01-31')")?;
    let stores = [Store::Doris, Store::OpenSearch, Store::RedisJson, Store::ClickHouse];
    rig.use_stores(&stores)?;
    rig.set("/spec/sinks/0/doris/table", json!({"partitionBy": {"column": "day", "every": "Month"}}));
    rig.set("/spec/sinks/2/redis/key", "{_target}:{id}");
    let (_pipeline, target) = (rig.run()?, rig.manifest.target("t"));
    let are_equal =
        || stores.iter().try_for_each(|store| wait_equal(&rig.db, "t", &*store.replica(&rig.manifest, &target)?));
    are_equal().and_then(|()| rig.wait_until_settled())?;
    let rows = || stores.iter().map(|store| store.replica(&rig.manifest, &target)?.rows()).collect::<Result<Vec<_>>>();
    let (before, without_source) = (rows()?, rig.manifest.clone().mysql_at(network::free_address()?));

    let output = Syncline::finish(&["check", "--write"], &without_source.to_yaml())?
        .ensure(1, &["FAIL source", "1 problem."])?;
    assert_eq!(output.matches(": count and sweep old rows").count(), stores.len(), "{output}");
    assert_eq!(rows()?, before);
    Ok(())
}
