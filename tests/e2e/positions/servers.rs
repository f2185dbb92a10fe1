//! Positions on MySQL 5.7 and MariaDB. The plain suite runs a share, and `--full` the rest by `SYNCLINE_TEST_MYSQL`.

use anyhow::{Result, ensure};
use syncline_tests::{stack::mysql::FLAVOUR_VARIABLE, *};

use super::{TABLE, fails_over, purge, starts_from_each_form, survives_purges};
use crate::source_identity::a_restored_backup_stops_the_reader;

const PROMOTION: &str = "STOP SLAVE; RESET SLAVE ALL";

/// That of the run, if it names one.
fn flavour() -> String {
    std::env::var(FLAVOUR_VARIABLE).unwrap_or_else(|_| "mariadb-stock".into())
}

#[test]
fn starts_and_purges() -> Result<()> {
    let server = MySql::start(MySqlOptions::flavour(&flavour())?)?;
    starts_from_each_form(&server)?;
    survives_purges(&server)
}

#[test]
fn a_restored_backup_is_noticed() -> Result<()> {
    a_restored_backup_stops_the_reader(&flavour())
}

#[test]
fn failover_on_5_7() -> Result<()> {
    fails_over("5.7", PROMOTION)
}

#[test]
fn failover_on_mariadb() -> Result<()> {
    fails_over("mariadb", PROMOTION)
}

#[test]
fn domains_and_falling_numbers_survive_a_restart_and_a_purge() -> Result<()> {
    let server = MySql::start(MySqlOptions::flavour("mariadb-stock")?)?;
    let database = server.database()?;
    database.execute(TABLE)?;
    let commit = |[domain, server, number]: [u32; 3]| {
        database.execute(&format!(
            "SET gtid_domain_id = {domain}, server_id = {server}, gtid_seq_no = {number}; \
             INSERT INTO t VALUES ({domain}{server}{number})"
        ))
    };
    [[3, 1, 100], [3, 2, 500], [7, 1, 5], [3, 1, 101]].into_iter().try_for_each(commit)?;
    let start: String = server.value("SELECT @@gtid_binlog_pos")?;
    commit([7, 1, 6])?;
    // Its streams must not end each other, though they would under one server id.
    let manifest = Capture::manifest(&database)?.set("/spec/sources/0/serverId", 77);
    let mut capture = Capture::start(&database, manifest.set("/spec/sources/0/startFrom", start))?;
    assert!(capture.wait_for_checkpoint()?.ends_with(",3-2-500,3-1-101,7-1-6"));
    capture.reader.kill();
    [[3, 2, 501], [9, 1, 1], [3, 1, 102]].into_iter().try_for_each(commit)?;
    capture.reader.restart()?;
    capture.wait_for_checkpoint()?;
    server.execute("FLUSH BINARY LOGS")?;
    purge(&server)?;
    commit([7, 2, 2])?;
    capture.wait_for_checkpoint()?;
    capture.reader.restart()?;
    commit([3, 1, 103])?;
    capture.wait_for_checkpoint()?;
    assert_eq!(capture.operations("t")?, "cccccc");
    Ok(())
}

#[test]
fn a_promoted_replicas_own_earlier_writes_are_not_skipped() -> Result<()> {
    let (primary, replica) = MySql::start_pair(MySqlOptions::flavour("mariadb-stock")?)?;
    let (database, proxy) = (primary.database()?, Proxy::start(primary.address)?);
    database.execute(TABLE)?;
    let mut capture = Capture::copied(&database, Capture::manifest(&database)?.mysql_at(proxy.address))?;
    replica.catch_up_with(&primary)?;
    database.on(&replica).execute("INSERT INTO t VALUES (1); INSERT INTO t VALUES (2); INSERT INTO t VALUES (3)")?;
    database.execute("INSERT INTO t VALUES (4)")?;
    capture.wait_for_checkpoint()?;
    replica.catch_up_with(&primary)?;
    replica.execute("STOP SLAVE")?;
    proxy.retarget(replica.address);
    capture.database = database.on(&replica);
    assert!(capture.wait_for_notice("BinlogPurged")?.contains("never read"));
    capture.wait_equal("t")?;
    assert!(capture.wait_for_problem("ReplicaStalled")?.contains("RESET SLAVE ALL"));
    Ok(())
}

/// Semi-synchronous replication with nobody to acknowledge holds a commit after it is logged and before it is visible.
#[test]
fn a_copy_waits_for_a_commit_that_is_logged_but_not_visible() -> Result<()> {
    for (flavour, flag, counter) in [
        ("mariadb-stock", "--rpl-semi-sync-master-wait-point=AFTER_SYNC", "Com_show_status"),
        ("5.7-stock", "--plugin-load-add=semisync_master.so", "Com_set_option"),
    ] {
        let server =
            MySql::start(MySqlOptions::flavour(flavour)?.flag(flag).flag("--rpl-semi-sync-master-timeout=3600000"))?;
        let database = server.database()?;
        database.execute(&format!("{TABLE}; INSERT INTO t VALUES (1), (2), (9)"))?;
        server.execute("SET GLOBAL rpl_semi_sync_master_enabled = ON")?;
        let status = |name: &str| server.value::<(String, u64)>(&format!("SHOW GLOBAL STATUS LIKE '{name}'"));
        let capture = std::thread::scope(|scope| {
            let commit = scope.spawn(|| database.execute("UPDATE t SET id = 3 WHERE id = 1"));
            let held = (|| {
                wait_until(PATIENCE, "the commit to be held", || {
                    ensure!(status("Rpl_semi_sync_master_wait_sessions")?.1 == 1);
                    Ok(())
                })?;
                let capture = Capture::start(&database, Capture::manifest(&database)?)?;
                let (before, mut looks) = (status(counter)?.1, 0);
                wait_until(PATIENCE, "the copy to look for that commit again and again", || {
                    // Each of our own looks counts too.
                    looks += 1;
                    ensure!(status(counter)?.1 > before + looks + 200);
                    Ok(())
                })?;
                anyhow::Ok(capture)
            })();
            server.execute("SET GLOBAL rpl_semi_sync_master_enabled = OFF")?;
            commit.join().expect("the writer does not panic").and(held)
        })?;
        capture.wait_equal("t")?;
        assert_eq!(capture.operations("t")?, "rrr", "{flavour}");
    }
    Ok(())
}
