//! How the sink reaches Doris: its ports, versions, frontends and accounts.

use anyhow::{Context, Result};
use serde_json::json;
use syncline_tests::*;

use super::{doris::doris_only, rig::*};

pub fn of_release(release: DorisRelease) -> Result<DorisDouble> {
    DorisDouble::with(DorisSettings { release, ..DorisSettings::default() })
}

/// Those that hold this text.
pub fn statements(doris: &DorisDouble, text: &str) -> Vec<String> {
    doris.statements().into_iter().filter(|statement| statement.contains(text)).collect()
}

/// Has `check` fail with these texts, and runs each GRANT that it prints.
fn grant_what_check_asks_for(doris: &DorisDouble, manifest: &Manifest, texts: &[&str]) -> Result<()> {
    for rest in Syncline::check_refuses(manifest, texts)?.split("GRANT ").skip(1) {
        doris.admin().sql(&format!("GRANT {}", rest.split_once(';').context("a statement has an end")?.0))?;
    }
    Ok(())
}

#[test]
fn a_plain_user_tied_to_a_network_syncs_into_a_decoupled_cluster_behind_a_service() -> Result<()> {
    let settings = DorisSettings { enable_all_http_auth: true, ..DorisSettings::of_flavour("3.0-decoupled")? };
    let doris = DorisDouble::with(settings)?;
    doris.admin().sql("CREATE USER 'etl'@'10.%' IDENTIFIED BY 'etl-s3cret'")?;
    let rig = doris_only(&doris.as_user("etl", "etl-s3cret"), &numbers("t", 5))?;
    grant_what_check_asks_for(&doris, &rig.manifest, &["CREATE_PRIV ON", "USAGE_PRIV ON COMPUTE GROUP"])?;

    let (pipeline, table) = (rig.run()?, rig.table("t"));
    wait_equal(&rig.db, "t", &table)?;
    doris.fail_next(Fault::PublishTimeout);
    rig.db.execute("TRUNCATE t; ALTER TABLE t MODIFY n BIGINT; INSERT INTO t VALUES (9, 1 << 40)")?;
    wait_equal(&rig.db, "t", &table)?;
    wait_healthy(&pipeline)?;
    Syncline::check(&rig.manifest)?.ensure(0, &[])?;
    assert!(statements(&doris, "replication_num").is_empty() && !pipeline.log().contains("etl-s3cret"));
    Ok(())
}

#[test]
fn privileges_on_single_tables_are_enough_and_check_names_those_that_lack() -> Result<()> {
    let doris = DorisDouble::start()?;
    let rig = doris_only(&doris.as_user("etl", "etl-s3cret"), &(numbers("t", 2) + &numbers("u", 2)))?;
    for statement in [
        "CREATE USER 'etl'@'%' IDENTIFIED BY 'etl-s3cret'",
        &format!("CREATE DATABASE {}", rig.manifest.name()),
        &format!("GRANT SELECT_PRIV, LOAD_PRIV, ALTER_PRIV, CREATE_PRIV ON {} TO 'etl'@'%'", rig.table("t").name),
        &format!("GRANT SELECT_PRIV ON {} TO 'etl'@'%'", rig.table("u").name),
    ] {
        doris.admin().sql(statement)?;
    }
    let lacking = format!("GRANT LOAD_PRIV, ALTER_PRIV, CREATE_PRIV ON {}", rig.table("u").name);
    grant_what_check_asks_for(&doris, &rig.manifest, &[&lacking])?;
    Syncline::check(&rig.manifest)?.ensure(0, &[])?;
    let _pipeline = rig.run()?;
    ["t", "u"].iter().try_for_each(|table| wait_equal(&rig.db, table, &rig.table(table)))
}

#[test]
fn an_old_doris_and_starrocks_are_refused_by_name() -> Result<()> {
    for (release, words) in [(DorisRelease::V2_0, "is Doris 2.0.15"), (DorisRelease::STARROCKS, "is StarRocks")] {
        let doris = of_release(release)?;
        let rig = doris_only(&doris, &numbers("t", 1))?;
        Syncline::check_refuses(&rig.manifest, &[words, "2.1 or later"])?;
        let problem = wait_problem(&Syncline::loader(&rig.manifest, OLAP)?, OLAP, "UnsupportedServer")?;
        assert!(problem.stalled && problem.message.contains(words), "{problem}");
        assert!(statements(&doris, "CREATE").is_empty());
    }
    Ok(())
}

#[test]
fn a_wrong_scheme_or_port_is_named() -> Result<()> {
    let doris = DorisDouble::start()?;
    let mut rig = doris_only(&doris, &numbers("t", 1))?;
    rig.set("/spec/sinks/0/loader/retry/requestTimeout", "2s");
    let http_port: u16 = doris.url.rsplit(':').next().unwrap_or_default().parse()?;
    let closed = Proxy::start(doris.query_address()?)?;
    closed.refuse(true);
    for (field, value, words) in [
        ("url", json!(format!("http://{}", doris.query_address()?)), "HTTP port, which is usually 8030"),
        ("url", json!(doris.url.replace("http:", "https:")), "Write http://"),
        ("queryPort", json!(http_port), "query_port, which is usually 9030"),
        ("queryPort", json!(closed.address.port()), "queryPort is a frontend's MySQL port"),
        ("queryTls", json!(true), "Set enable_ssl"),
        ("queryHost", json!("fe:9030"), "no scheme or port"),
    ] {
        let Outcome { code, output } =
            Syncline::check(&rig.manifest.clone().set(&format!("/spec/sinks/0/doris/{field}"), value))?;
        assert!(code != Some(0) && output.contains(words), "{field}: {output}");
    }
    Ok(())
}

#[test]
fn sql_has_tls_of_its_own_and_trusts_only_the_given_authority() -> Result<()> {
    let (pki, plain) = (Pki::new()?, DorisDouble::start()?);
    let secured = DorisDouble::start_https(&pki)?;
    let mut rig = doris_only(&Doris { query_port: secured.query_port, ..plain.clone() }, &numbers("t", 1))?;
    rig.set("/spec/sinks/0/doris/queryTls", true);
    let trusting = |pki: &Pki| rig.manifest.clone().set_secret("/spec/sinks/0/doris/tls/ca", &pki.ca);
    Syncline::check_refuses(&trusting(&Pki::new()?), &["TLS to Doris", "certificate"])?;
    assert!(secured.statements().is_empty());
    Syncline::check(&trusting(&pki))?.ensure(0, &[]).map(drop)
}

#[test]
fn loads_and_sql_outlive_cut_connections_and_a_frontend() -> Result<()> {
    let doris = DorisDouble::with(DorisSettings::of_flavour("2.1")?)?;
    let mut rig = doris_only(&doris.frontend(1), &numbers("t", 3))?;
    rig.set("/spec/sinks/0/doris/fallbackUrls", json!([doris.frontend(2).url]));
    let (pipeline, table) = (rig.run()?, doris.table(rig.manifest.name(), &rig.manifest.target("t")));
    wait_equal(&rig.db, "t", &table)?;
    doris.cut_sql_connections();
    rig.db.execute("ALTER TABLE t ADD a INT; UPDATE t SET a = 1")?;
    wait_equal(&rig.db, "t", &table)?;
    doris.set_frontend_up(1, false);
    rig.db.execute("ALTER TABLE t ADD b INT; UPDATE t SET b = 2")?;
    wait_equal(&rig.db, "t", &table)?;
    assert!(!pipeline.log().contains("TableStopped"));
    Syncline::check_refuses(&rig.manifest, &[&doris.frontend(1).url])?;

    rig.set("/spec/sinks/0/doris/queryHost", doris.frontend(1).query_address()?.ip().to_string());
    Syncline::check_refuses(&rig.manifest, &[&doris.frontend(1).query_address()?.to_string()]).map(drop)
}

#[test]
fn a_backend_that_is_down_costs_a_new_table_no_replica() -> Result<()> {
    let doris = DorisDouble::with(DorisSettings { backends: 3, ..DorisSettings::default() })?;
    doris.set_live_backends(2);
    let rig = doris_only(&doris, &numbers("t", 1))?;
    let pipeline = rig.run()?;
    assert!(wait_problem(&pipeline, OLAP, "SinkFailing")?.message.contains("Bring its backends up"));
    doris.set_live_backends(3);
    wait_equal(&rig.db, "t", &rig.table("t"))?;
    let created = doris.sql(&format!("SHOW CREATE TABLE {}", rig.table("t").name))?[0]["Create Table"].to_string();
    assert!(created.contains("tag.location.default: 3"), "{created}");
    Ok(())
}

#[test]
fn check_tells_of_too_few_backends_and_refuses_too_long_a_name() -> Result<()> {
    let doris = DorisDouble::start()?;
    let rig = doris_only(&doris, &numbers("t", 1))?;
    Syncline::check(&rig.manifest)?.ensure(0, &["too few backends for 3 replicas"])?;
    rig.db.execute(&numbers(&"long".repeat(16), 1))?;
    Syncline::check_refuses(&rig.manifest, &["over 64 characters", "tables[].to"]).map(drop)
}
