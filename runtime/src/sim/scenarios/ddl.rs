use std::time::Duration;

use serde_json::json;

use crate::{
    sim::{
        plan::{Plan, SinkPlan},
        run::Run,
        scheduler, storm,
        world::World,
    },
    state::Barrier,
};

const ROWS: u64 = 300;

/// The rows read and the records written, from the event until all has settled.
fn cost(run: &mut Run, event: impl FnOnce(&mut Run)) -> (u64, u64) {
    let (read, records) = (run.database().rows_read, run.checker.records);
    event(run);
    run.settle();
    let read = run.database().rows_read - read;
    (read, run.checker.records - records)
}

fn with_notes(plan: Plan) -> Run {
    Run::calm(plan, || storm::database_with(&[("notes", ROWS as i32), ("items_0", 10)]))
}

/// Its first copy takes some seconds, and has read a third of the rows.
fn in_a_slow_copy() -> Run {
    let plan = Plan { chunk_rows: 5, ..Plan::plain() };
    let mut run = Run::new(World::new(plan, || storm::database_with(&[("notes", ROWS as i32)])));
    // Empty partitions.
    run.database().edit("notes").bounds.extend(-20..0);
    run.world.sources["east"].network.weather.lock().latency = Duration::from_millis(100);
    run.world.reconcile(1.0);
    while run.checker.records < ROWS / 3 {
        run.pass(Duration::from_millis(50));
    }
    run
}

fn fill_a_new_column(run: &mut Run, name: &str) {
    let mut database = run.database();
    let table = database.edit("notes");
    table.columns.push(name.into());
    table.rows.values_mut().for_each(|row| row.push(Some(7)));
    database.commit_ddl(format!("ALTER TABLE notes ADD {name} INT DEFAULT (3 + 4)"));
}

/// Until the first copy has ended.
fn repeat_during_the_copy(run: &mut Run, mut statement: impl FnMut(&mut Run, usize)) {
    let is_copying = |run: &Run| {
        let mut copies = run.world.reports().readers.into_iter().flat_map(|reader| reader.copies);
        copies.any(|copy| copy.reason == syncline_crds::report::Reason::Snapshot)
    };
    for round in 0.. {
        assert!(round < 20, "the copy does not end");
        statement(run, round);
        run.pass(Duration::from_millis(1500));
        if !is_copying(run) {
            return assert!(round > 0, "the copy was too quick to meet much DDL");
        }
    }
}

#[test]
fn a_copy_goes_on_through_ddl_that_keeps_its_rows() {
    let _simulation = scheduler::begin(1);
    let mut run = in_a_slow_copy();
    repeat_during_the_copy(&mut run, |run, round| {
        let mut database = run.database();
        if round % 2 == 0 {
            database.commit_ddl("ALTER TABLE notes MODIFY amount INT COMMENT 'a note'".into());
        } else {
            database.change_partition("notes", -(round as i32), true);
        }
    });
    run.settle();
    assert_eq!(run.checker.records, ROWS);
}

#[test]
fn a_copy_that_meets_new_values_goes_round_again_only_for_the_rows_that_it_had_passed() {
    let _simulation = scheduler::begin(1);
    let mut run = in_a_slow_copy();
    let passed = run.database().rows_read;
    fill_a_new_column(&mut run, "extra");
    run.settle();
    assert!((ROWS + ROWS / 3..=ROWS + passed + 20).contains(&run.checker.records), "{}", run.checker.records);
}

#[test]
fn a_copy_ends_however_often_its_rows_get_new_values() {
    let _simulation = scheduler::begin(1);
    let mut run = in_a_slow_copy();
    repeat_during_the_copy(&mut run, |run, round| fill_a_new_column(run, &format!("extra{round}")));
    run.settle();
}

#[test]
fn an_emptied_partition_costs_a_delete_for_each_of_its_rows() {
    let _simulation = scheduler::begin(1);
    let mut run = with_notes(Plan::plain());
    let change = |bound, drops| move |run: &mut Run| run.database().change_partition("notes", bound, drops);
    assert_eq!(cost(&mut run, change(108, true)), (0, 0), "a split");
    assert_eq!(cost(&mut run, change(108, false)), (0, 100), "a truncation");
    assert_eq!(cost(&mut run, change(108, true)), (0, 0), "a drop of an empty one");
    // The catalog has lost both partitions by the time that the reader meets the first statement.
    assert_eq!(cost(&mut run, |run| [200, 4, 8].into_iter().for_each(|bound| change(bound, true)(run))), (0, 8));
}

#[test]
fn a_large_partition_leaves_a_sink_only_with_approval() {
    let _simulation = scheduler::begin(1);
    scheduler::shrink_limits(13);
    let mut run = with_notes(Plan { max_unapproved_rows: 3, ..Plan::plain() });
    let records = run.checker.records;
    run.database().change_partition("notes", 4, true);
    run.pass(Duration::from_secs(5));
    assert_eq!((run.world.reports().loaders[0].pending_approvals.len(), run.checker.records), (1, records));

    // A loader that knows only the first two members finds no such column, and asks for a copy.
    let barriers = run.world.kafka.broker.lock().truth.list::<Barrier>("").unwrap();
    let action = serde_json::to_value(&barriers[0].action).unwrap();
    assert_eq!([&action["type"], &action["column"], &action["values"]], [&json!("recheck"), &json!(""), &json!([0])]);
    assert_eq!(cost(&mut run, |_| {}), (0, 4));
}

#[test]
fn only_the_tables_that_a_sink_takes_are_read_for_it() {
    let _simulation = scheduler::begin(1);
    let mut run = with_notes(Plan::plain());
    let small = SinkPlan { name: "small".into(), only: Some("items_0"), loaders: 1, ..SinkPlan::default() };
    assert_eq!(cost(&mut run, |run| run.world.edit(|plan| plan.sinks.push(small))), (10, 10));
    let recopy = json!({"id": "r", "sinks": ["small"]});
    assert_eq!(cost(&mut run, |run| run.world.edit(|plan| plan.recopies.push(recopy))), (10, 10));
}

#[test]
fn a_table_that_every_sink_skips_is_not_read_until_one_takes_it() {
    let _simulation = scheduler::begin(1);
    let mut plan = Plan::plain();
    plan.sinks[0].only = Some("items_0");
    let mut run = with_notes(plan);
    assert_eq!(run.checker.records, 10);
    assert_eq!(cost(&mut run, |run| fill_a_new_column(run, "extra")), (0, 0));
    assert_eq!(cost(&mut run, |run| run.world.edit(|plan| plan.sinks[0].only = None)), (ROWS, ROWS));
}

#[test]
fn a_logged_statement_costs_only_its_own_table_if_it_can_have_fired_no_trigger() {
    let _simulation = scheduler::begin(1);
    let mut run = with_notes(Plan::plain());
    for (shows_triggers, rows) in [(true, 10), (false, ROWS + 10)] {
        let statement = |run: &mut Run| {
            let mut database = run.database();
            database.shows_triggers = shows_triggers;
            storm::write_row(&mut database, "items_0", 1);
            database.log_as_statement();
            database.commit(0);
        };
        assert_eq!(cost(&mut run, statement), (rows, rows));
    }
}
