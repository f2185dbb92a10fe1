//! What a DBA sees of whole copies, and what `spec.copies` holds back.

use std::time::Duration;

use serde_json::{Value, json};
use syncline_crds::report::{ReaderReport, Reason};

use crate::sim::{checker, plan::Plan, run::Run, scheduler, storm, world::World};

fn calm(copies: Value) -> Run {
    let plan = Plan { copies: Some(copies), chunk_rows: 5, ..Plan::plain() };
    Run::calm(plan, || storm::database_with(&[("notes", 200), ("orders", 10)]))
}

fn pass(run: &mut Run, seconds: u64) -> ReaderReport {
    run.world.reconcile(1.0);
    run.pass(Duration::from_secs(seconds));
    run.world.reports().readers.remove(0)
}

/// Swaps the table for one that lacks its first row. Gives how many rows have been read so far.
fn swap(run: &Run, name: &str) -> u64 {
    let mut database = run.database();
    database.edit(name).rows.pop_first();
    database.commit_ddl(format!("RENAME TABLE {name} TO attic.old, attic.new TO {name}"));
    database.rows_read
}

fn starts(report: &ReaderReport) -> Vec<&str> {
    let notices = report.notices.iter().filter(|notice| notice.reason == Reason::CopyStarted);
    notices.map(|notice| notice.message.as_str()).collect()
}

#[track_caller]
fn assert_waits(report: &ReaderReport, reason: Reason, words: &str) {
    let ([problem], [copy]) = (&report.table_problems[..], &report.copies[..]) else { panic!("{report:?}") };
    assert_eq!((&problem.reason, copy.held_by.as_ref()), (&reason, Some(&reason)));
    assert!(problem.message.contains("shop.notes is not equal") && problem.message.contains(words), "{problem}");
}

#[test]
fn by_default_a_copy_runs_at_once_and_raises_an_event_with_its_cause_and_size() {
    let _simulation = scheduler::begin(1);
    let mut run = calm(json!({}));
    run.database().overloaded_until = u64::MAX;
    pass(&mut run, 6);
    let before = swap(&run, "notes");
    let report = pass(&mut run, 3);
    assert_eq!(run.database().rows_read - before, 199);
    let [_, _, event] = starts(&report)[..] else { panic!("{report:?}") };
    assert!(event.starts_with("table shop.notes is being copied, about 199 rows (TableReplaced"), "{event}");
}

#[test]
fn many_copies_that_begin_together_share_an_event() {
    let _simulation = scheduler::begin(1);
    let mut run = Run::calm(Plan::plain(), || {
        let mut database = storm::database_with(&[("notes", 2)]);
        for number in 0..24 {
            let table = database.tables["notes"].clone();
            database.tables.insert(format!("more{number}"), table);
        }
        database.commit(0);
        database
    });
    let report = pass(&mut run, 1);
    assert_eq!(starts(&report).len(), 11);
    assert!(starts(&report)[10].starts_with("15 more copies have begun, of about 30 rows"), "{report:?}");
}

#[test]
fn a_large_copy_waits_for_its_own_approval_through_a_restart_while_all_else_flows() {
    let _simulation = scheduler::begin(1);
    let mut run = calm(json!({"maxUnapprovedRows": 100}));
    let before = swap(&run, "notes");
    swap(&run, "orders");
    let id = pass(&mut run, 3).pending_approvals.remove(0).id;
    assert_eq!(run.database().rows_read - before, 9);

    let records = run.checker.records;
    storm::write_row(&mut run.database(), "notes", 7);
    run.database().commit(0);
    run.world.edit(|plan| plan.approvals.push(format!("{id}0")));
    let report = pass(&mut run, 12);
    assert_waits(&report, Reason::CopyNeedsApproval, &format!("add {id} to spec.approvals"));
    assert_eq!((run.database().rows_read - before, run.checker.records - records), (9, 1));
    assert!(report.table_problems[0].stalled && checker::difference(&run.world).is_some());

    run.world.edit(|plan| plan.approvals.push(id.clone()));
    pass(&mut run, 12);
    assert_eq!(run.database().rows_read - before, 9 + 199);
    assert_eq!(checker::difference(&run.world), None);
    swap(&run, "notes");
    assert_ne!(pass(&mut run, 2).pending_approvals[0].id, id);
}

#[test]
fn a_copy_that_its_window_interrupts_goes_on_where_it_was() {
    let _simulation = scheduler::begin(1);
    let mut run = calm(json!({"window": {"schedule": "* * * * *", "duration": "10s", "timeZone": "Asia/Kathmandu"}}));
    let pass_to = |run: &mut Run, second| pass(run, second - scheduler::micros() / 1_000_000);
    pass_to(&mut run, 15);
    run.world.sources["east"].network.weather.lock().latency = Duration::from_millis(600);
    let before = swap(&run, "notes");
    assert_waits(&pass_to(&mut run, 55), Reason::CopyOutsideWindow, "opens at 2027-01-15 13:46 Asia/Kathmandu");
    assert_eq!(run.database().rows_read, before);

    let report = pass_to(&mut run, 80);
    assert_waits(&report, Reason::CopyOutsideWindow, "13:47");
    let read = run.database().rows_read - before;
    assert!((1..199).contains(&read) && report.copies[0].rows_done == read, "{read} rows were read: {report:?}");
    run.world.sources["east"].network.weather.lock().latency = Duration::from_millis(1);
    run.world.edit(|_| {});
    pass_to(&mut run, 115);
    assert_eq!(run.database().rows_read - before, read);
    run.settle();
    assert_eq!(run.database().rows_read - before, 199);
}

#[test]
fn even_a_requested_copy_pauses_while_the_source_is_over_a_limit() {
    let limits = [(json!({"maxThreadsRunning": 99}), "100 threads"), (json!({"maxReplicaLag": "99s"}), "100s behind")];
    for (copies, words) in limits {
        let _simulation = scheduler::begin(1);
        let mut run = calm(copies);
        let before = run.database().rows_read;
        run.database().overloaded_until = u64::MAX;
        run.world.edit(|plan| plan.recopies.push(json!({"id": "a", "tables": ["shop.notes"]})));
        assert_waits(&pass(&mut run, 10), Reason::CopyPaused, words);
        assert_eq!(run.database().rows_read, before);
        run.database().overloaded_until = 0;
        assert!(run.settle() <= Duration::from_secs(15));
        assert_eq!(run.database().rows_read - before, 200);
    }
}

#[test]
fn a_table_without_a_key_is_no_unfinished_copy() {
    let _simulation = scheduler::begin(1);
    let mut run = Run::new(World::new(Plan::plain(), || {
        let mut database = storm::database_with(&[("notes", 20), ("orders", 10)]);
        database.unreadable.push("notes".into());
        database
    }));
    let report = pass(&mut run, 4);
    assert_eq!((&report.copies[..], report.tables_left_out, run.checker.records), (&[][..], 1, 10));
    assert_eq!(report.table_problems[0].reason, Reason::NoUsableKey);
    run.database().unreadable.clear();
    run.settle();
    assert_eq!((pass(&mut run, 1).tables_left_out, run.checker.records), (0, 30));
}
