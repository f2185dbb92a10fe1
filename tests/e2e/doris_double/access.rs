//! Users, privileges, frontends and the two ways in for SQL.

use std::thread;

use anyhow::{Result, ensure};
use mysql::prelude::Queryable;
use serde_json::{Value, json};
use syncline_tests::*;

use super::{Target, row};

fn new_user(double: &DorisDouble, host: &str) -> Result<Doris> {
    let name = unique("u");
    double.admin().sql(&format!("CREATE USER '{name}'@'{host}' IDENTIFIED BY 'pass'"))?;
    Ok(double.as_user(&name, "pass"))
}

fn sql_over_http(doris: &Doris, statement: &str) -> Result<Value> {
    let request = doris.http.post(format!("{}/api/query/default_cluster/information_schema", doris.url));
    Ok(request.basic_auth(&doris.user, Some(&doris.password)).json(&json!({"stmt": statement})).send()?.json()?)
}

fn redirect_refusal(target: &Target) -> Result<String> {
    Ok(target.at_frontend().header("expect", "100-continue").send()?.json::<Value>()?["msg"].to_string())
}

#[test]
fn a_user_tied_to_a_network_gets_in_by_the_mysql_port_alone() -> Result<()> {
    let double = DorisDouble::start()?;
    let (near, far) = (new_user(&double, "10.%")?, new_user(&double, "192.168.%")?);
    assert_eq!(json!(near.sql("SELECT 1")?), json!([{"1": "1"}]));
    assert!(sql_over_http(&near, "SELECT 1")?["data"].to_string().contains("@127.0.0.1"));
    for stranger in [far, near.as_user(&near.user, "wrong")] {
        assert!(stranger.connect().expect_err("it is refused").to_string().contains("1045"));
    }
    Ok(())
}

#[test]
fn each_statement_and_load_needs_its_privilege() -> Result<()> {
    let double = DorisDouble::with(DorisSettings { decoupled: true, ..DorisSettings::default() })?;
    let user = new_user(&double, "%")?;
    let target = Target { doris: &user, ..Target::create(&double)? };
    let grant = |what: &str| double.admin().sql(&format!("GRANT {what} TO {}", user.user));
    target.refuses("DESC {t}", "DESCRIBE command denied");
    assert!(redirect_refusal(&target)?.contains("(LOAD)"));

    grant(&format!("LOAD_PRIV ON {}.t", target.database))?;
    assert!(redirect_refusal(&target)?.contains("No cloud cluster"));
    grant("USAGE_PRIV ON COMPUTE GROUP default_compute_group")?;
    assert_eq!(target.load(&[], &[row(1, 1, "a")])?["Status"], "Success");
    for (statement, privilege) in [
        ("SELECT * FROM {t}", "SELECT"),
        ("ALTER TABLE {t} ADD COLUMN n INT", "ALTER"),
        ("CREATE TABLE {t}2 (id INT) UNIQUE KEY(id) DISTRIBUTED BY HASH(id)", "CREATE"),
        ("DROP TABLE {t}", "DROP"),
    ] {
        target.refuses(statement, "denied");
        grant(&format!("{privilege}_PRIV ON {}.*", target.database))?;
        target.sql(statement)?;
    }
    let grants = &target.sql("SHOW GRANTS")?[0];
    assert_eq!(grants["TablePrivs"], format!("internal.{}.t: Load_priv", target.database));
    assert_eq!(grants["ComputeGroupPrivs"], "default_compute_group: Cluster_usage_priv");
    Ok(())
}

#[test]
fn sql_over_http_has_two_workers_and_may_need_an_administrator() -> Result<()> {
    let double = DorisDouble::with(DorisSettings { enable_all_http_auth: true, ..DorisSettings::default() })?;
    let admin = double.admin();
    assert_eq!(sql_over_http(&double, "SYNC")?["code"], 401);
    double.hold_statements(Some("SYNC"));
    let third = thread::scope(|scope| {
        let _held = [0, 1].map(|_| scope.spawn(|| sql_over_http(&admin, "SYNC")));
        let third = wait_held(&double, 2).and_then(|()| sql_over_http(&admin, "SELECT 1"));
        double.hold_statements(None);
        third
    })?;
    assert!(third["data"].to_string().contains("rejected"), "{third}");
    Ok(())
}

fn wait_held(double: &DorisDouble, count: usize) -> Result<()> {
    wait_until(PATIENCE, "statements to be held", || {
        ensure!(double.held_statements() == count);
        Ok(())
    })
}

#[test]
fn a_statement_runs_on_when_its_connection_has_broken() -> Result<()> {
    let double = DorisDouble::start()?;
    let target = Target::create(&double)?;
    target.load(&[], &[row(1, 1, "a")])?;
    let (mut connection, delete) = (double.connect()?, format!("DELETE FROM {}.t WHERE id = 1", target.database));
    double.fail_next_statement("DELETE", StatementFault::Error("timeout"));
    assert!(connection.query_drop(&delete).is_err());
    double.hold_statements(Some("DELETE"));
    let client = thread::spawn(move || connection.query_drop(delete));
    wait_held(&double, 1)?;
    double.cut_sql_connections();
    assert!(client.join().expect("the client does not panic").is_err());
    assert_eq!(target.select("id")?, json!([{"id": "1"}]));
    double.hold_statements(None);
    wait_until(PATIENCE, "the row to go", || {
        ensure!(target.select("id")? == json!([]));
        Ok(())
    })
}

#[test]
fn a_follower_is_behind_until_it_syncs_and_sends_questions_about_labels_to_the_master() -> Result<()> {
    let double = DorisDouble::with(DorisSettings { frontends: 2, decoupled: true, ..DorisSettings::default() })?;
    let (master, follower) = (double.frontend(0), double.frontend(1));
    let mut connection = follower.connect()?;
    connection.query_drop("SYNC")?;
    let target = Target::create(&master)?;
    let describe = format!("DESC {}.t", target.database);
    assert!(connection.query_drop(&describe).expect_err("it is behind").to_string().contains("Unknown database"));
    connection.query_drop("SYNC").and_then(|()| connection.query_drop(&describe))?;

    assert!(target.label_state("unused")?.to_string().contains("getLabelState failed"));
    let question = follower.http.get(format!("{}/api/d/get_load_state?label=l", follower.url));
    let answer = question.basic_auth(&follower.user, Some(&follower.password)).send()?;
    assert!(answer.headers()["location"].to_str()?.starts_with(&master.url));

    double.set_frontend_up(1, false);
    assert!(follower.sql(&describe).is_err() && connection.query_drop(&describe).is_err());
    (0..2).try_for_each(|_| double.sql(&describe).map(drop))
}
