//! Orders look up their customer's tier.

use std::{ops::Range, time::Duration};

use crate::sim::{
    database::{CHILD, Database, PARENT},
    plan::{Plan, target_of},
    run::Run,
    scheduler, storm,
};

/// Each has the customer with its own id.
fn write_orders(database: &mut Database, ids: Range<i32>) {
    ids.for_each(|id| database.write(CHILD, id, Some(vec![Some(id), Some(0), Some(1)])));
}

/// A hundred, which only a copy can bring.
fn swap_in_orders(database: &mut Database) {
    database.edit(CHILD).rows.extend((0..100).map(|id| (id, [id, 1, id, 0, 1].map(Some).into())));
    database.commit_ddl("RENAME TABLE orders TO attic.old, attic.new TO orders".into());
}

fn start(customers: i32, orders: i32) -> Run {
    Run::calm(Plan { looks_up: true, ..Plan::plain() }, || {
        let mut database = storm::database_with(&[(PARENT, customers)]);
        write_orders(&mut database, 0..orders);
        database.commit(0);
        database
    })
}

/// How many rows were read, and how many records written.
fn cost(run: &mut Run, change: impl FnOnce(&mut Run)) -> (u64, u64) {
    let (rows_read, records) = (run.database().rows_read, run.checker.records);
    change(run);
    run.pass(Duration::from_secs(4));
    run.settle();
    (run.database().rows_read - rows_read, run.checker.records - records)
}

fn add_column(database: &mut Database, name: &str, default: Option<i32>) {
    let table = database.edit(PARENT);
    table.columns.push(name.into());
    table.rows.values_mut().for_each(|row| row.push(default));
    let default = default.map_or("NULL".into(), |value| format!("NOT NULL DEFAULT {value}"));
    database.commit_ddl(format!("ALTER TABLE customers ADD COLUMN {name} INT {default}"));
}

fn drop_column(database: &mut Database, index: usize) {
    let table = database.edit(PARENT);
    let name = table.columns.remove(index);
    table.rows.values_mut().for_each(|row| _ = row.remove(index));
    database.commit_ddl(format!("ALTER TABLE customers DROP COLUMN {name}"));
}

#[test]
fn the_lookups_of_many_events_and_transactions_share_a_few_selects() {
    let _simulation = scheduler::begin(1);
    let mut run = start(300, 0);
    let selects = run.database().selects;
    run.database().lookup_time = Duration::from_millis(100);
    for first in (0..600).step_by(5) {
        write_orders(&mut run.database(), first..first + 5);
        run.database().commit(0);
    }
    assert!(run.settle() <= Duration::from_secs(4));
    assert!(run.database().selects - selects <= 4);
}

#[test]
fn slow_lookups_outlast_no_transaction_and_no_report() {
    // In a row event, and in the one chunk of a copy. Either takes four batches.
    for is_copy in [false, true] {
        let _simulation = scheduler::begin(1);
        scheduler::shrink_limits(4);
        let mut run = start(0, 0);
        let (records, mut database) = (run.checker.records, run.database());
        database.lookup_time = Duration::from_secs(if is_copy { 25 } else { 70 });
        if is_copy {
            swap_in_orders(&mut database);
        } else {
            write_orders(&mut database, 0..100);
            database.commit(0);
        }
        let lookup_time = database.lookup_time;
        drop(database);

        run.pass(lookup_time + Duration::from_secs(3));
        assert_eq!(run.checker.records - records, 31);
        assert!(run.world.reports().readers[0].behind_seconds > 2.0);
        run.database().lookup_time = Duration::ZERO;
        run.pass(lookup_time);
        assert_eq!((run.checker.records - records, run.world.problems()), (100, vec![]));
    }
}

#[test]
fn other_tables_flow_between_the_lookups_of_a_chunk() {
    let _simulation = scheduler::begin(1);
    // The chunk takes 15 batches.
    scheduler::shrink_limits(6);
    let mut run = start(0, 0);
    run.database().lookup_time = Duration::from_secs(1);
    swap_in_orders(&mut run.database());
    run.pass(Duration::from_secs(2));
    storm::write_row(&mut run.database(), "notes", 1);
    run.database().commit(0);
    run.pass(Duration::from_secs(3));
    let rows_in = |table| {
        run.world.stores["first"].contents.lock().targets.get(&target_of(table)).map_or(0, |target| target.rows.len())
    };
    assert!(rows_in("notes") == 1 && rows_in(CHILD) < 50);
    run.settle();
}

#[test]
fn an_unused_column_of_a_lookup_table_costs_none_of_the_rows_that_look_it_up() {
    let _simulation = scheduler::begin(1);
    let mut run = start(10, 200);
    assert_eq!(cost(&mut run, |run| add_column(&mut run.database(), "extra", None)), (0, 0));
    assert_eq!(cost(&mut run, |run| drop_column(&mut run.database(), 3)), (0, 0));
    // The customers are captured too, and the sink gives them the value by itself.
    assert_eq!(cost(&mut run, |run| add_column(&mut run.database(), "rank", Some(7))), (0, 0));
}

#[test]
fn a_change_that_a_later_definition_misreads_still_arrives() {
    let _simulation = scheduler::begin(1);
    let mut run = Run::calm(Plan { looks_up: true, ..Plan::plain() }, || {
        let mut database = storm::database_with(&[]);
        database.has_full_metadata = false;
        database.edit(PARENT).columns.insert(2, "extra".into());
        database.write(PARENT, 0, Some(vec![Some(1), Some(1)]));
        write_orders(&mut database, 0..1);
        database.commit(0);
        database
    });
    run.world.kill(0);
    run.database().write(PARENT, 0, Some(vec![Some(1), Some(2)]));
    run.database().commit(0);
    drop_column(&mut run.database(), 2);
    add_column(&mut run.database(), "rank", None);
    run.settle();
}

#[test]
fn new_lookup_rows_cost_only_the_rows_that_refer_to_them() {
    let _simulation = scheduler::begin(1);
    // The queue holds about 300 keys, and more than six announcements are merged.
    scheduler::shrink_limits(5);
    let mut run = start(0, 100);
    let insert = |run: &mut Run| {
        (99..500).for_each(|id| storm::write_row(&mut run.database(), PARENT, id));
        run.database().commit(0);
    };
    assert_eq!(cost(&mut run, insert), (1, 401 + 1));

    let trickle = |run: &mut Run| {
        for id in 500..540 {
            storm::write_row(&mut run.database(), PARENT, id);
            run.database().commit(0);
            run.pass(Duration::from_millis(15));
        }
    };
    assert_eq!(cost(&mut run, trickle), (0, 40));
}
