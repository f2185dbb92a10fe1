//! The source is the server that we take it for, and its binlog holds every change.

use anyhow::Result;
use serde_json::json;
use syncline_tests::{stack::network, *};

use crate::positions::purge;

const TABLE: &str = "CREATE TABLE t (id INT PRIMARY KEY, n INT)";

/// Forty rows, each in a transaction of its own.
fn write(database: &Database, first_id: u32, n: u32) -> Result<()> {
    database
        .execute(&(first_id..first_id + 40).map(|id| format!("INSERT INTO t VALUES ({id}, {n});")).collect::<String>())
}

/// Restarts the reader, so that the problem is what it makes of the server as that is now.
fn is_stopped(capture: &mut Capture) -> Result<String> {
    capture.reader.restart()?;
    let report = capture.wait_for("a verdict", |report| {
        report.running
            || report.source_problem.as_ref().is_some_and(|problem| problem.reason.as_str() == "SourceDiverged")
    })?;
    assert!(!report.running, "the reader has gone on");
    Ok(report.source_problem.unwrap_or_default().message)
}

fn is_ready(manifest: &Manifest) -> Result<()> {
    let Outcome { code, output } = Syncline::check(manifest)?;
    assert_eq!(code, Some(0), "{output}");
    Ok(())
}

pub fn a_restored_backup_stops_the_reader(flavour: &str) -> Result<()> {
    let server = MySql::start(MySqlOptions::flavour(flavour)?)?;
    let database = server.database()?;
    database.execute(TABLE)?;
    let old = server.back_up()?;
    let mut watching = Capture::all_of(&database)?;
    write(&database, 0, 1)?;
    watching.wait_equal("t")?;
    // This one has read no transaction, and is down while the backup is restored.
    let mut absent = Capture::all_of(&database)?;
    absent.wait_equal("t")?;
    absent.reader.kill();
    let right = server.back_up()?;

    server.restore(&old)?;
    watching.wait_for_problem("SourceDiverged")?;
    write(&database, 0, 2)?;
    write(&database, 100, 2)?;
    is_stopped(&mut watching)?;
    is_stopped(&mut absent)?;
    database.execute("FLUSH BINARY LOGS; FLUSH BINARY LOGS")?;
    purge(&server)?;
    is_stopped(&mut watching)?;
    watching.reader.kill();

    absent.reader.restart_with(&absent.manifest.clone().set("/spec/recopy", json!([{"id": "accept"}])))?;
    absent.wait_equal("t")?;
    absent.reader.restart()?;
    database.execute("DELETE FROM t WHERE id = 0")?;
    absent.wait_equal("t")?;

    server.restore(&right)?;
    watching.reader.restart()?;
    database.execute("DELETE FROM t WHERE id = 0")?;
    watching.wait_equal("t")?;
    assert_eq!(watching.operations("t")?, "c".repeat(40) + "d");
    Ok(())
}

#[test]
fn a_restored_backup_that_reuses_gtids_stops_the_reader_until_a_recopy_or_the_right_server() -> Result<()> {
    a_restored_backup_stops_the_reader("8.4")
}

#[test]
fn a_restored_backup_that_reuses_file_positions_stops_the_reader_until_a_recopy_or_the_right_server() -> Result<()> {
    a_restored_backup_stops_the_reader("8.4-stock")
}

#[test]
fn a_reset_that_the_binlog_connection_sleeps_through_stops_the_reader() -> Result<()> {
    let server = MySql::start(MySqlOptions::default())?;
    let database = server.database()?;
    database.execute(&format!("{TABLE}; RESET BINARY LOGS AND GTIDS"))?;
    let capture = Capture::all_of(&database)?;
    write(&database, 0, 1)?;
    capture.wait_equal("t")?;
    // The new file gets the old one's name, size and GTIDs.
    database.execute("TRUNCATE t; RESET BINARY LOGS AND GTIDS")?;
    write(&database, 0, 2)?;
    capture.wait_for_problem("SourceDiverged").map(drop)
}

#[test]
fn a_server_that_has_purged_the_proof_of_its_history_costs_a_copy() -> Result<()> {
    let server = MySql::start(MySqlOptions::default())?;
    let database = server.database()?;
    database.execute(TABLE)?;
    let old = server.back_up()?;
    write(&database, 0, 1)?;
    let mut capture = Capture::all_of(&database)?;

    // A server that has run all along needs no proof.
    capture.reader.kill();
    database.execute("FLUSH BINARY LOGS")?;
    purge(&server)?;
    capture.reader.restart()?;
    capture.wait_for("the reader", |report| report.running && report.copies.is_empty())?;
    assert_eq!(capture.operations("t")?, "r".repeat(40));

    capture.reader.kill();
    server.restore(&old)?;
    write(&database, 0, 2)?;
    database.execute("FLUSH BINARY LOGS; FLUSH BINARY LOGS")?;
    purge(&server)?;
    capture.reader.restart()?;
    assert!(capture.wait_for_notice("BinlogPurged")?.contains("restored backup"));
    capture.wait_equal("t")
}

#[test]
fn a_replica_that_was_behind_is_taken_with_no_copy_once_it_has_caught_up() -> Result<()> {
    let (primary, replica) = MySql::start_pair(MySqlOptions::default())?;
    let database = primary.database()?;
    database.execute(TABLE)?;
    replica.catch_up_with(&primary)?;
    replica.execute("STOP REPLICA; FLUSH BINARY LOGS")?;
    let proxy = Proxy::start(primary.address)?;
    let mut capture = Capture::copied(&database, Capture::manifest(&database)?.mysql_at(proxy.address))?;
    write(&database, 0, 1)?;
    capture.wait_equal("t")?;
    proxy.retarget(replica.address);
    is_stopped(&mut capture)?;
    replica.execute("START REPLICA")?;
    database.execute("DELETE FROM t WHERE id = 0")?;
    capture.wait_equal("t")?;
    assert_eq!(capture.operations("t")?, "c".repeat(40) + "d");

    // A filter may be set at any time, and counts only if it leaves out one of our tables.
    let filter = |rules: &str| {
        let rules = rules.replace("DATABASE", &database.name);
        replica.execute(&format!("STOP REPLICA SQL_THREAD; CHANGE REPLICATION FILTER {rules}; START REPLICA"))
    };
    filter("REPLICATE_WILD_DO_TABLE = ('DATABASE.%'), REPLICATE_IGNORE_TABLE = (DATABASE.other)")?;
    is_ready(&capture.manifest)?;
    filter("REPLICATE_IGNORE_TABLE = (DATABASE.t)")?;
    Syncline::check_refuses(&capture.manifest, &["replicate-ignore-table"])?;
    assert!(capture.wait_for_problem("ReplicaFiltered")?.contains(&format!("{}.t", database.name)));
    filter("REPLICATE_IGNORE_TABLE = (), REPLICATE_DO_DB = (other)")?;
    let copies_from = json!({"host": replica.address.ip(), "port": replica.address.port()});
    let manifest = Capture::manifest(&database)?.set("/spec/sources/0/snapshot/replica", copies_from);
    Syncline::check_refuses(&manifest, &["replicate-do-db"]).map(drop)
}

#[test]
fn tables_that_the_binlog_leaves_out_are_named_and_copied_once_it_no_longer_does() -> Result<()> {
    let (files, [logged, hidden]) = (tempfile::tempdir()?, [unique("logged"), unique("hidden")]);
    let configuration = files.path().join("my.cnf");
    let configure = |option: String| std::fs::write(&configuration, format!("[mysqld]\n{option}\n"));
    configure(format!("binlog-do-db={logged}"))?;
    let server = MySql::start(MySqlOptions::default().flag(&format!("--defaults-file={}", configuration.display())))?;
    let (logged, hidden) = (server.database_named(&logged)?, server.database_named(&hidden)?);
    [&logged, &hidden].iter().try_for_each(|database| database.execute(TABLE))?;
    is_ready(&Capture::manifest(&logged)?)?;
    logged
        .execute(&format!("ALTER TABLE t ADD FOREIGN KEY (n) REFERENCES {}.t (id) ON DELETE CASCADE", hidden.name))?;
    Syncline::check_refuses(&Capture::manifest(&logged)?, &[&format!("table {}.t", hidden.name)])?;

    let capture = Capture::all_of(&hidden)?;
    Syncline::check_refuses(&capture.manifest, &["binlog-do-db"])?;
    assert!(capture.wait_for_problem("BinlogFiltered")?.contains(&format!("{}.t", hidden.name)));
    write(&hidden, 0, 1)?;
    configure(format!("binlog-ignore-db={}", hidden.name))?;
    server.restart()?;
    Syncline::check_refuses(&capture.manifest, &["binlog-ignore-db"])?;

    configure(String::new())?;
    server.restart()?;
    capture.wait_equal("t")?;
    capture.wait_for("the problem to end", |report| report.running && report.table_problems.is_empty()).map(drop)
}

#[test]
fn a_list_in_one_binlog_do_db_option_is_noticed_by_the_writes_that_it_loses() -> Result<()> {
    let server = MySql::start(MySqlOptions::default().flag("--binlog-do-db=shop,crm"))?;
    let database = server.database_named("shop")?;
    database.execute(&format!("{TABLE}; INSERT INTO t VALUES (1, 1)"))?;
    let capture = Capture::all_of(&database)?;
    wait_until(PATIENCE, "the reader to notice", || {
        database.execute("UPDATE t SET n = n + 1")?;
        let problems = capture.wait_for("the reader", |report| report.running)?.table_problems;
        anyhow::ensure!(
            problems.iter().any(|problem| problem.message.contains("one database and no list")),
            "{problems:?}"
        );
        Ok(())
    })
}

#[test]
fn a_server_that_has_left_its_replication_group_never_looks_well() -> Result<()> {
    let server = MySql::start(MySqlOptions::default())?;
    let (database, own) = (server.database()?, network::free_address()?);
    database.execute(&format!(
        "{TABLE}; INSTALL PLUGIN group_replication SONAME 'group_replication.so';
         REVOKE SELECT ON *.* FROM {user}; GRANT SELECT ON t TO {user}",
        user = MySql::USER
    ))?;
    let mut capture = Capture::all_of(&database)?;
    is_ready(&capture.manifest)?;
    server.execute(&format!(
        "SET GLOBAL group_replication_group_name = 'aaaaaaaa-aaaa-aaaa-aaaa-aaaaaaaaaaaa', \
         GLOBAL group_replication_local_address = '{own}', GLOBAL group_replication_bootstrap_group = ON; \
         START GROUP_REPLICATION"
    ))?;
    wait_until(PATIENCE, "the member to be writable", || database.execute("INSERT INTO t VALUES (1, 1)"))?;
    capture.reader.restart()?;
    capture.wait_equal("t")?;
    capture.wait_for("no problem", |report| report.running && report.table_problems.is_empty())?;
    is_ready(&capture.manifest)?;

    server.execute("STOP GROUP_REPLICATION")?;
    Syncline::check_refuses(&capture.manifest, &["replication group"])?;
    capture.wait_for_problem("GroupLeft").map(drop)
}
