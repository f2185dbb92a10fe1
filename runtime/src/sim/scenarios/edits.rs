//! Columns that a sink adds or renames by itself, and what makes it copy the table after all.

use std::time::Duration;

use crate::{
    sim::{
        database::CHILD,
        plan::{Plan, SinkPlan, target_of},
        run::Run,
        scheduler::{self, after},
        storm,
    },
    state::Prepared,
};

const ROWS: u64 = 40;

fn with_notes(plan: Plan) -> Run {
    Run::calm(plan, || storm::database_with(&[("notes", ROWS as i32), (CHILD, ROWS as i32)]))
}

fn add(run: &Run, table: &str, column: &str) {
    let mut database = run.database();
    database.edit(table).columns.push(column.into());
    database.edit(table).rows.values_mut().for_each(|row| row.push(Some(7)));
    database.commit_ddl(format!("ALTER TABLE {table} ADD {column} INT DEFAULT 7"));
}

fn rename(run: &Run, table: &str, from: &str, to: &str) {
    let mut database = run.database();
    *database.edit(table).columns.iter_mut().find(|column| *column == from).unwrap() = to.into();
    database.commit_ddl(format!("ALTER TABLE {table} RENAME COLUMN {from} TO {to}"));
}

fn write_note(run: &Run, id: i32) {
    storm::write_row(&mut run.database(), "notes", id);
    run.database().commit(0);
}

/// From the event until all has settled.
fn rows_read(run: &mut Run, event: impl FnOnce(&mut Run)) -> u64 {
    let before = run.database().rows_read;
    event(run);
    run.settle();
    run.pass(Duration::from_secs(2));
    run.settle();
    run.database().rows_read - before
}

pub fn pass_until(run: &mut Run, holds: impl Fn(&Run) -> bool) {
    let deadline = after(Duration::from_mins(1));
    while !holds(run) {
        assert!(scheduler::micros() < deadline, "it never came to that");
        run.pass(Duration::from_millis(10));
    }
}

pub fn set_loaders(run: &mut Run, loaders: usize) {
    run.world.plan.sinks[0].loaders = loaders;
    run.world.reconcile(1.0);
    run.pass(Duration::from_secs(1));
}

#[test]
fn several_changes_that_wait_among_rows_cost_no_row_and_only_mirror_drops_an_old_name() {
    for (schema_changes, keeps_old_names) in [("Follow", true), ("Mirror", false)] {
        let _simulation = scheduler::begin(1);
        let mut run = with_notes(Plan { schema_changes, ..Plan::plain() });
        let changes: [fn(&Run); 3] = [
            |run| add(run, "notes", "extra"),
            |run| rename(run, "notes", "extra", "bonus"),
            |run| rename(run, "notes", "amount", "total"),
        ];
        let read = rows_read(&mut run, |run| {
            set_loaders(run, 0);
            for (id, change) in (0..).zip(changes) {
                write_note(run, id);
                change(run);
                run.pass(Duration::from_secs(1));
            }
            write_note(run, 3);
            set_loaders(run, 2);
        });
        let notes = run.world.stores["first"].contents.lock().targets[&target_of("notes")].clone();
        let has = |name: &str| notes.columns.iter().any(|column| column == name);
        assert_eq!((read, has("extra"), has("amount")), (0, keeps_old_names, keeps_old_names));
        let mut cells = notes.rows.values().flat_map(|row| &row.cells);
        assert!(cells.all(|cells| cells.get("amount").copied().flatten().is_none()));
    }
}

#[test]
fn every_target_of_a_routed_table_is_edited() {
    let _simulation = scheduler::begin(1);
    let mut plan = Plan::plain();
    plan.sinks[0].is_routed = true;
    let mut run = with_notes(plan);
    assert_eq!(rows_read(&mut run, |run| add(run, CHILD, "extra")), 0);
    assert_eq!(rows_read(&mut run, |run| rename(run, CHILD, "extra", "bonus")), 0);
}

#[test]
fn a_replay_does_not_undo_an_edit() {
    let _simulation = scheduler::begin(1);
    let mut run = with_notes(Plan::plain());
    write_note(&run, 1);
    rows_read(&mut run, |run| rename(run, "notes", "amount", "total"));
    set_loaders(&mut run, 0);
    run.pass(Duration::from_secs(10));
    run.world.kafka.groups.lock().clear();
    assert_eq!(rows_read(&mut run, |run| set_loaders(run, 1)), 0);
}

#[test]
fn only_the_sink_that_can_not_edit_gets_a_copy() {
    let _simulation = scheduler::begin(1);
    let mut plan = Plan::plain();
    plan.sinks.push(SinkPlan { name: "second".into(), ..plan.sinks[0].clone() });
    let mut run = with_notes(plan);
    run.world.stores["second"].contents.lock().refuses_edits = true;
    let versions = |run: &Run| run.world.stores["first"].contents.lock().acknowledged.clone();
    let before = versions(&run);
    assert_eq!(rows_read(&mut run, |run| add(run, "notes", "extra")), ROWS);
    assert_eq!(versions(&run), before);
}

#[test]
fn a_pause_a_name_that_is_taken_and_a_write_that_may_come_late_each_cost_one_copy() {
    let _simulation = scheduler::begin(1);
    let mut run = with_notes(Plan { schema_changes: "Pause", ..Plan::plain() });
    assert_eq!(rows_read(&mut run, |run| add(run, "notes", "extra")), ROWS);

    run.world.edit(|plan| plan.schema_changes = "Follow");
    run.settle();
    assert_eq!(rows_read(&mut run, |run| rename(run, "notes", "extra", "bonus")), 0);
    assert_eq!(rows_read(&mut run, |run| rename(run, "notes", "bonus", "extra")), ROWS);

    run.world.stores["first"].network.weather.lock().down_until = after(Duration::from_secs(1));
    write_note(&run, 1);
    run.settle();
    assert_eq!(rows_read(&mut run, |run| add(run, "notes", "late")), ROWS);
}

#[test]
fn a_crash_during_the_edits_costs_one_copy() {
    let _simulation = scheduler::begin(1);
    let mut run = with_notes(Plan::plain());
    run.world.stores["first"].network.weather.lock().latency = Duration::from_millis(100);
    let has_begun = |run: &Run| {
        run.world.kafka.broker.lock().truth.list::<Prepared>("").unwrap().iter().any(|table| table.edited_at > 0)
    };
    let read = rows_read(&mut run, |run| {
        rename(run, "notes", "amount", "total");
        pass_until(run, has_begun);
        run.world.kill(run.world.pods.iter().position(|pod| pod.name == "first").unwrap());
    });
    assert_eq!(read, ROWS);
}

#[test]
fn a_copy_that_is_under_way_goes_on_through_an_edit() {
    let _simulation = scheduler::begin(1);
    let mut run = with_notes(Plan { chunk_rows: 2, ..Plan::plain() });
    run.world.sources["east"].network.weather.lock().latency = Duration::from_millis(100);
    let (records, again) = (run.checker.records, serde_json::json!({"id": "again", "tables": ["shop.notes"]}));
    rows_read(&mut run, |run| {
        run.world.edit(|plan| plan.recopies.push(again));
        run.world.reconcile(1.0);
        pass_until(run, |run| run.checker.records >= records + ROWS / 4);
        assert!((records + 1..records + ROWS).contains(&run.checker.records), "the copy is not under way");
        add(run, "notes", "extra");
    });
    assert_eq!(run.checker.records - records, ROWS);
}
