//! Stream Load's answers, from the double.

use std::{collections::HashSet, time::Duration};

use anyhow::Result;
use syncline_tests::*;

use super::rig::*;

pub fn doris_only(doris: &Doris, schema: &str) -> Result<Rig> {
    let mut rig = Rig::with_doris(doris, schema)?;
    rig.keep_only(OLAP);
    rig.set("/spec/sinks/0/loader/retry/maxBackoff", "200ms");
    Ok(rig)
}

#[test]
fn a_load_that_may_have_failed_is_repeated_under_its_label_and_one_that_may_not_be_visible_under_another() -> Result<()>
{
    let doris = DorisDouble::start()?;
    let rig = doris_only(&doris, &numbers("t", 1))?;
    let pipeline = rig.run()?;
    wait_metric(&pipeline, "syncline_loader_rows_total", OLAP, 1.0)?;
    let faults = [
        Fault::TOO_MANY_VERSIONS,
        Fault::TOO_MANY_TRANSACTIONS,
        Fault::TOO_MANY_RUNNING,
        Fault::OUT_OF_MEMORY,
        Fault::REPLICAS_UNAVAILABLE,
        Fault::NO_BACKEND,
        Fault::Fail("[INTERNAL_ERROR]something new"),
        Fault::FailAfterCommit,
        Fault::PublishTimeout,
        Fault::LabelExists("RUNNING"),
        Fault::LabelExists("PRECOMMITTED"),
        Fault::LabelExists("FINISHED"),
        Fault::Disconnect,
        Fault::DisconnectAfterCommit,
        Fault::Http(502),
    ];
    for (fault, rows) in faults.into_iter().zip(2..) {
        let before = doris.loads().len();
        doris.fail_next(fault.clone());
        rig.db.execute("UPDATE t SET n = n + 1")?;
        wait_metric(&pipeline, "syncline_loader_rows_total", OLAP, f64::from(rows))?;
        compare(&SourceTable::read(&rig.db, "t")?, &rig.table("t"))?;
        let loads = &doris.loads()[before..];
        assert_eq!(doris.pending_faults(), 0);
        let commits_and_labels = match fault {
            Fault::FailAfterCommit | Fault::PublishTimeout | Fault::DisconnectAfterCommit => (2, 2),
            Fault::LabelExists("FINISHED") => (1, 2),
            _ => (1, 1),
        };
        let labels: HashSet<_> = loads.iter().map(|load| &load.label).collect();
        let commits = loads.iter().filter(|load| load.committed).count();
        assert_eq!((commits, labels.len()), commits_and_labels, "{fault:?}: {loads:?}");
    }
    assert!(!pipeline.log().contains("TableStopped") && !pipeline.log().contains(DorisDouble::PASSWORD));
    Ok(())
}

#[test]
fn a_load_that_outlasts_its_request_is_awaited_and_no_offset_moves_meanwhile() -> Result<()> {
    let doris = DorisDouble::start()?;
    let mut rig = doris_only(&doris, &numbers("t", 1))?;
    rig.set("/spec/sinks/0/loader/retry/requestTimeout", "1s");
    rig.set("/spec/sinks/0/loader/retry/reportAfter", 2);
    let pipeline = rig.run()?;
    wait_equal(&rig.db, "t", &rig.table("t"))?;
    rig.wait_until_settled()?;
    let (committed, loads) = (rig.committed(OLAP)?, doris.loads().len());

    doris.hold(true);
    rig.db.execute("UPDATE t SET n = 2")?;
    assert!(wait_problem(&pipeline, OLAP, "SinkFailing")?.message.contains("is still running"));
    assert_eq!((rig.committed(OLAP)?, metric(&pipeline, "syncline_loader_running", OLAP)?), (committed, 0.0));
    doris.hold(false);
    wait_equal(&rig.db, "t", &rig.table("t"))?;
    wait_healthy(&pipeline)?;
    // The load that was held, and one more that shows its rows to be visible.
    assert_eq!(doris.loads()[loads..].iter().filter(|load| load.committed).count(), 2);
    Ok(())
}

#[test]
fn a_load_that_is_too_large_is_split() -> Result<()> {
    let doris = DorisDouble::start()?;
    doris.limit_body(Some(5000));
    doris.fail_next(Fault::TOO_MANY_SEGMENTS);
    let mut rig = doris_only(&doris, &numbers("t", 1000))?;
    rig.set("/spec/sinks/0/doris/compression", "None");
    let pipeline = rig.run()?;
    wait_equal(&rig.db, "t", &rig.table("t"))?;
    assert!(doris.loads().iter().any(|load| load.bytes > 5000) && !pipeline.log().contains("TableStopped"));
    Ok(())
}

#[test]
fn a_success_that_left_out_a_row_is_not_believed() -> Result<()> {
    let doris = DorisDouble::start()?;
    doris.fail_always(Some(Fault::FilteredRow));
    let rig = doris_only(&doris, &numbers("t", 10))?;
    let pipeline = rig.run()?;
    wait_notice(&pipeline, OLAP, "RowsRefused")?;
    doris.fail_always(None);
    wait_equal(&rig.db, "t", &rig.table("t"))?;
    wait_healthy(&pipeline)
}

#[test]
fn a_refused_row_is_held_alone_until_it_is_mended() -> Result<()> {
    let schema = format!(
        "{} CREATE TABLE docs (id INT PRIMARY KEY, body LONGTEXT); INSERT INTO docs VALUES (1, 'a'), (2, 'b');",
        numbers("t", 3)
    );
    let rig = doris_only(Doris::shared()?, &schema)?;
    let mut pipeline = rig.run()?;
    wait_equal(&rig.db, "docs", &rig.table("docs"))?;
    rig.db.execute("INSERT INTO docs VALUES (8675309, REPEAT('t0psecret', 120000))")?;
    wait_stopped(&pipeline, OLAP, "docs", "string_type_length_soft_limit_bytes")?;

    rig.roll(&mut pipeline)?;
    let problem = wait_stopped(&pipeline, OLAP, "docs", "column body")?;
    rig.db.execute("UPDATE t SET n = 0; DELETE FROM docs WHERE id = 1")?;
    wait_equal(&rig.db, "t", &rig.table("t"))?;
    wait_count(&rig.table("docs"), 1)?;
    assert_eq!(cell(&rig.table("docs"), 2, "body")?.as_deref(), Some("b"));
    assert!(["t0psecret", "8675309"].iter().all(|row| !problem.message.contains(row) && !pipeline.log().contains(row)));

    rig.db.execute("UPDATE docs SET body = 'short'")?;
    wait_equal(&rig.db, "docs", &rig.table("docs"))?;
    wait_healthy(&pipeline)
}

#[test]
fn an_unreachable_backend_is_named_and_backend_url_avoids_it() -> Result<()> {
    let doris = DorisDouble::start()?;
    let closed = Proxy::start(doris.backend_url().trim_start_matches("http://").parse()?)?;
    closed.refuse(true);
    doris.redirect_to(&closed.address.to_string());
    let mut rig = doris_only(&doris, &numbers("t", 3))?;
    assert!(Syncline::check(&rig.manifest)?.output.contains("set backendUrl"));
    let mut pipeline = rig.run()?;
    let problem = wait_problem(&pipeline, OLAP, "SinkUnreachable")?;
    assert!(problem.message.contains(&closed.address.to_string()) && problem.message.contains("set backendUrl"));

    rig.set("/spec/sinks/0/doris/backendUrl", doris.backend_url());
    rig.roll(&mut pipeline)?;
    wait_equal(&rig.db, "t", &rig.table("t"))?;
    assert!(!pipeline.log().contains(DorisDouble::PASSWORD));
    Ok(())
}

#[test]
fn batches_and_open_requests_keep_to_their_limits_and_a_slow_sink_shows_in_the_report() -> Result<()> {
    let doris = DorisDouble::start()?;
    doris.limit_each_connection(Some(400.0));
    let mut rig = doris_only(&doris, &numbers("t", 20_000))?;
    rig.set("/spec/sinks/0/loader/batch/maxRows", 100);
    rig.set("/spec/sinks/0/loader/maxInFlight", 3);
    let pipeline = rig.run()?;
    pipeline.wait_for("the loader to wait for its sink, at no more than the sink's rate", |reports| {
        let report = loader(reports, OLAP)?;
        (report.time.waiting_for_sink > 0.6 && (400.0..=1200.0).contains(&report.rows_per_second)).then_some(())
    })?;
    doris.limit_each_connection(None);
    wait_equal(&rig.db, "t", &rig.table("t"))?;
    assert_eq!((doris.most_concurrent_loads(), doris.loads().iter().map(|load| load.rows).max()), (3, Some(100)));
    pipeline.wait_for("the loader to be idle", |reports| (loader(reports, OLAP)?.time.idle > 0.7).then_some(()))
}

#[test]
fn rows_wait_while_doris_rewrites_a_column() -> Result<()> {
    let doris = DorisDouble::start()?;
    doris.set_rewrite_time(Duration::from_secs(2));
    let rig = doris_only(&doris, &numbers("t", 3))?;
    let pipeline = rig.run()?;
    wait_equal(&rig.db, "t", &rig.table("t"))?;
    rig.db.execute("ALTER TABLE t MODIFY n BIGINT, ADD c INT; INSERT INTO t VALUES (4, 1 << 40, 5)")?;
    wait_equal(&rig.db, "t", &rig.table("t"))?;
    assert!(doris.loads().iter().all(|load| load.committed) && !pipeline.log().contains("TableStopped"));
    Ok(())
}
