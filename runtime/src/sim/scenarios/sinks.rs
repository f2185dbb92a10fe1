//! A sink that refuses rows, freezes, is slow, is suspended or loses writes.

use std::{ops::Range, time::Duration};

use serde_json::json;
use syncline_crds::report::{LoaderReport, Pressure, Reason};

use crate::{
    sim::{
        checker,
        plan::{Plan, SinkPlan, target_of},
        run::Run,
        scheduler::{self, after},
        store::{Contents, REFUSED},
        storm,
    },
    telemetry::Shared,
};

const ROWS: i32 = 100;

fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// Every note has the amount 0.
fn calm(plan: Plan) -> Run {
    Run::calm(plan, || {
        let mut database = storm::database_with(&[]);
        (0..ROWS).for_each(|id| database.write("notes", id, Some(vec![Some(0)])));
        database.commit(0);
        database
    })
}

fn set_amount(run: &Run, ids: Range<i32>, amount: i64) {
    ids.for_each(|id| run.database().write("notes", id, Some(vec![Some(amount as i32)])));
    run.database().commit(0);
}

fn store(run: &Run) -> Shared<Contents> {
    run.world.stores["first"].contents.clone()
}

fn amount(run: &Run, id: i64) -> Option<i64> {
    let store = store(run);
    let contents = store.lock();
    let mut rows = contents.targets[&target_of("notes")].rows.values().flat_map(|row| &row.cells);
    rows.find(|cells| cells["id"] == Some(id))?["amount"]
}

fn report(run: &Run) -> LoaderReport {
    run.world.reports().loaders.remove(0)
}

/// The sink has just refused these notes.
fn refusing(ids: Range<i32>) -> Run {
    let mut run = calm(Plan::plain());
    store(&run).lock().is_picky = true;
    set_amount(&run, ids, REFUSED);
    run.pass(seconds(1));
    run
}

#[test]
fn a_refused_row_is_held_alone_retried_ever_later_and_written_as_soon_as_it_changes() {
    let _simulation = scheduler::begin(1);
    let mut run = refusing(7..8);
    let read = run.database().rows_read;
    set_amount(&run, 8..9, 1);
    run.pass(seconds(1));
    assert_eq!((amount(&run, 7), amount(&run, 8)), (Some(0), Some(1)));

    run.pass(seconds(70));
    assert_eq!((run.database().rows_read - read, report(&run).held_rows), (5, 1));
    let problems = run.world.problems();
    assert!(problems.len() == 1 && problems[0].message.contains("notes is out of date in 1 row,"), "{problems:?}");

    set_amount(&run, 7..8, 2);
    run.pass(seconds(2));
    assert_eq!((amount(&run, 7), checker::unrest(&run.world)), (Some(2), None));
    assert_eq!(run.database().rows_read - read, 5);
}

#[test]
fn held_rows_outlast_a_crash_and_a_rebalance_and_go_through_once_the_sink_is_mended() {
    let _simulation = scheduler::begin(1);
    let mut run = refusing(0..70);
    let loader = run.world.pods.iter().position(|pod| pod.name == "first").unwrap();
    run.world.kill(loader);
    run.world.plan.sinks[0].loaders = 2;
    run.world.reconcile(1.0);
    run.pass(seconds(10));
    assert!(run.world.reports().loaders.iter().all(|loader| loader.held_rows == 70));

    let read = run.database().rows_read;
    store(&run).lock().is_picky = false;
    assert!(run.settle() <= seconds(12));
    assert_eq!(run.database().rows_read - read, 70);
}

#[test]
fn a_sweep_leaves_a_held_rows_older_version_and_removes_the_rest() {
    let _simulation = scheduler::begin(1);
    let mut run = refusing(7..8);
    run.database().edit("notes").rows.remove(&9);
    set_amount(&run, 8..9, 1);
    run.world.edit(|plan| plan.recopies.push(json!({"id": "again"})));
    run.world.reconcile(1.0);
    run.pass(seconds(15));
    assert_eq!((amount(&run, 7), amount(&run, 9), report(&run).held_rows), (Some(0), None, 1));

    run.database().write("notes", 7, None);
    run.database().commit(0);
    run.settle();
    assert_eq!(amount(&run, 7), None);
}

#[test]
fn a_table_stops_only_past_the_cap_and_then_holds_no_keys() {
    let _simulation = scheduler::begin(1);
    scheduler::shrink_limits(6);
    let mut run = refusing(0..15);
    let has_stopped = |run: &Run| report(run).notices.iter().any(|notice| notice.reason == Reason::TableStopped);
    run.pass(seconds(5));
    assert_eq!((report(&run).held_rows, has_stopped(&run)), (15, false));

    set_amount(&run, 15..ROWS, REFUSED);
    run.pass(seconds(4));
    assert_eq!((report(&run).held_rows, has_stopped(&run)), (0, true));
    store(&run).lock().is_picky = false;
    run.settle();
}

#[test]
fn a_frozen_sink_is_reported_within_11_seconds_when_idle_writing_or_starting() {
    let _simulation = scheduler::begin(1);
    let mut run = calm(Plan::plain());
    let events: [fn(&mut Run); 3] = [|_| {}, |run| set_amount(run, 0..5, 1), |run| run.world.edit(|_| {})];
    for event in events {
        store(&run).lock().frozen_until = after(seconds(14));
        event(&mut run);
        run.world.reconcile(1.0);
        run.pass(seconds(11));
        let LoaderReport { problem, pressure, .. } = report(&run);
        assert_eq!((problem.map(|problem| problem.reason), pressure), (Some(Reason::SinkUnreachable), Pressure::Down));
        run.settle();
    }
}

#[test]
fn a_slow_sink_is_strained_but_never_down_and_is_normal_again_once_idle() {
    let _simulation = scheduler::begin(1);
    let mut run = calm(Plan::plain());
    store(&run).lock().write_takes = seconds(16);
    for id in 0..3 {
        set_amount(&run, id..id + 1, 1);
        run.pass(seconds(1));
    }
    run.settle();
    assert_eq!(report(&run).pressure, Pressure::Strained);
    run.pass(seconds(12));
    assert_eq!(report(&run).pressure, Pressure::Normal);
    assert!(report(&run).notices.iter().all(|notice| notice.reason != Reason::SinkDown));
}

#[test]
fn a_sink_that_was_suspended_past_the_retention_is_copied_only_if_it_had_something_to_read() {
    let _simulation = scheduler::begin(1);
    let mut plan = Plan::plain();
    plan.sinks.push(SinkPlan { name: "second".into(), loaders: 1, ..SinkPlan::default() });
    let mut run = calm(plan);
    let events: [(fn(&mut Run), _); 3] = [
        (|_| {}, 0),
        (|run| run.world.edit(|plan| plan.recopies.push(json!({"id": "again", "sinks": ["second"]}))), 0),
        (|run| set_amount(run, 0..1, 1), ROWS as u64),
    ];
    for (event, copied) in events {
        run.world.plan.sinks[0].loaders = 0;
        run.world.reconcile(1.0);
        run.pass(seconds(2));
        event(&mut run);
        run.world.reconcile(1.0);
        run.pass(seconds(10));
        storm::strike(&mut run.world, &mut run.checker, storm::Fault::ExpireRecords);
        let read = run.database().rows_read;
        run.world.plan.sinks[0].loaders = 1;
        run.settle();
        assert_eq!(run.database().rows_read - read, copied);
    }
}

/// Its loaders know the store's server.
fn with_named_server(loaders: usize) -> Run {
    let mut run = calm(Plan::plain());
    store(&run).lock().incarnation = Some(1);
    run.world.edit(|plan| plan.sinks[0].loaders = loaders);
    run.settle();
    run.pass(seconds(10));
    run
}

#[test]
fn writes_that_a_failover_or_a_restart_loses_are_reported_at_once_and_cost_one_copy() {
    for (is_emptied, loaders_meanwhile) in [(false, 2), (true, 2), (false, 0)] {
        let _simulation = scheduler::begin(1);
        let mut run = with_named_server(2);
        let (replica, read) = (store(&run).lock().targets.clone(), run.database().rows_read);
        run.database().write("notes", 7, None);
        set_amount(&run, 8..9, 1);
        run.settle();
        run.world.plan.sinks[0].loaders = loaders_meanwhile;
        run.world.reconcile(1.0);
        run.pass(seconds(1));

        store(&run).lock().targets = if is_emptied { Default::default() } else { replica };
        store(&run).lock().incarnation = Some(2);
        run.world.plan.sinks[0].loaders = 2;
        run.world.reconcile(1.0);
        run.pass(seconds(2));
        for _ in 0..500 {
            let is_reported = run.world.problems().iter().any(|problem| problem.reason == Reason::WritesLost);
            assert!(is_reported || checker::difference(&run.world).is_none());
            run.pass(Duration::from_millis(20));
        }
        run.pass(seconds(70));
        assert_eq!((checker::unrest(&run.world), checker::difference(&run.world)), (None, None));
        assert_eq!(run.database().rows_read - read, ROWS as u64 - 1);
    }
}

#[test]
fn a_cache_that_evicts_is_filled_again_only_when_its_server_is_replaced() {
    let _simulation = scheduler::begin(1);
    let mut run = with_named_server(1);
    let read = run.database().rows_read;
    store(&run).lock().evicts = true;
    store(&run).lock().targets.clear();
    run.pass(seconds(70));
    set_amount(&run, 8..9, 1);
    run.pass(seconds(2));
    assert_eq!((amount(&run, 7), amount(&run, 8), run.database().rows_read - read), (None, Some(1), 0));
    assert!(report(&run).notices.iter().any(|notice| notice.reason == Reason::KeysEvicted));

    store(&run).lock().incarnation = Some(2);
    run.settle();
    assert_eq!(run.database().rows_read - read, ROWS as u64);
}
