//! Customers are documents that hold their orders.

use std::{ops::Range, time::Duration};

use syncline_crds::report::Reason;

use crate::sim::{
    checker,
    database::{CHILD, Database, PARENT},
    documents::MAX_ORDERS,
    plan::Plan,
    run::Run,
    scheduler, storm,
};

const ITEMS: &str = "items_0";

fn write_order(database: &mut Database, id: i32, customer: i32, region: i32) {
    database.write(CHILD, id, Some(vec![Some(customer), Some(region), Some(1)]));
}

/// Customer N has order N, in region N % 10, and is the only one of its tier. Order 5 has an item.
fn start(customers: i32) -> Run {
    Run::calm(Plan { has_documents: true, chunk_rows: 1000, ..Plan::plain() }, || {
        let mut database = storm::database_with(&[]);
        database.cascades = true;
        (0..customers).for_each(|id| database.write(PARENT, id, Some(vec![Some(1000 + id)])));
        (0..customers).for_each(|id| write_order(&mut database, id, id, id % 10));
        database.write(ITEMS, 1, Some(vec![Some(5)]));
        database.write("notes", 3, Some(vec![Some(1)]));
        database.commit(0);
        database
    })
}

/// How many documents are written for one transaction.
fn cost(run: &mut Run, change: impl FnOnce(&mut Database)) -> u64 {
    let before = run.checker.documents;
    change(&mut run.database());
    run.database().commit(0);
    run.settle();
    run.checker.documents - before
}

fn change_orders(run: &Run, ids: Range<i32>) {
    for id in ids {
        write_order(&mut run.database(), id, id, 11);
        run.database().commit(0);
    }
}

#[test]
fn a_change_costs_only_the_documents_that_it_reaches() {
    let _simulation = scheduler::begin(1);
    let run = &mut start(30);
    assert_eq!(cost(run, |database| (100..105).for_each(|id| write_order(database, id, 7, 0))), 1);
    assert_eq!(cost(run, |database| write_order(database, 100, 8, 0)), 2, "an order moves");
    assert_eq!(cost(run, |database| database.write(CHILD, 100, None)), 1);
    assert_eq!(cost(run, |database| database.write(ITEMS, 1, Some(vec![Some(6)]))), 2, "an item moves");
    assert_eq!(cost(run, |database| database.write("notes", 3, Some(vec![Some(2)]))), 3, "three orders look it up");
    assert_eq!(cost(run, |database| database.write("notes", 1004, Some(vec![Some(9)]))), 1);
    assert_eq!(cost(run, |database| database.write(ITEMS, 9, Some(vec![Some(99)]))), 1, "a lookup's lookup");
    assert_eq!(cost(run, |database| database.write(PARENT, 7, None)), 1, "its orders go by a cascade");

    let selects = run.database().selects;
    assert_eq!(cost(run, |database| database.write("notes", 3, Some(vec![Some(2)]))), 0);
    assert_eq!(run.database().selects, selects, "no document has a note's stamp");
    assert_eq!(cost(run, |database| database.commit_ddl("CREATE TABLE IF NOT EXISTS items_0 (id INT)".into())), 0);
    assert_eq!(cost(run, |database| database.commit_ddl("ALTER TABLE items_0 COMMENT 'a note'".into())), 0);
}

#[test]
fn a_minimal_image_costs_a_copy_only_if_it_hides_the_old_parent() {
    let _simulation = scheduler::begin(1);
    let run = &mut start(30);
    run.database().logs_minimal_images = true;
    assert_eq!(cost(run, |database| write_order(database, 100, 7, 0)), 1);
    assert_eq!(cost(run, |database| write_order(database, 100, 7, 1)), 1);
    assert_eq!(cost(run, |database| database.write(CHILD, 100, None)), 30);
}

#[test]
fn a_change_is_delivered_at_once_and_so_is_a_document_that_never_rests() {
    let _simulation = scheduler::begin(1);
    let mut run = start(3);
    change_orders(&run, 1..2);
    run.pass(Duration::from_millis(50));
    assert_eq!(run.checker.documents, 3 + 1);

    run.database().read_time = Duration::from_millis(50);
    for _ in 0..200 {
        change_orders(&run, 1..2);
        run.pass(Duration::from_millis(5));
    }
    assert!((10..=20).contains(&(run.checker.documents - 4)), "{} were written", run.checker.documents - 4);
    run.settle();
}

#[test]
fn a_backlog_takes_few_queries_outlasts_a_kill_and_shows_as_lag() {
    let _simulation = scheduler::begin(1);
    let mut run = start(250);
    run.world.kill(0);
    change_orders(&run, 0..200);
    let (documents, selects) = (run.checker.documents, run.database().selects);
    run.database().read_time = Duration::from_secs(20);
    run.world.reconcile(1.0);
    run.pass(Duration::from_secs(10));
    assert!(run.world.reports().readers[0].behind_seconds > 9.0);

    // The next reader can't get those changes from the binlog.
    run.world.kill(run.world.pods.len() - 1);
    let mut database = run.database();
    (database.purged, database.read_time) = (database.binlog.len(), Duration::ZERO);
    drop(database);
    run.settle();
    assert_eq!(run.checker.documents - documents, 200);
    assert!(run.database().selects - selects <= 2);
}

#[test]
fn a_document_that_is_too_large_for_its_job_is_read_alone_and_so_are_those_behind_it() {
    let _simulation = scheduler::begin(1);
    let run = &mut start(6);
    run.database().has_large_documents = true;
    let selects = run.database().selects;
    let change = |database: &mut Database| {
        (0..6).for_each(|id| write_order(database, id, id, 11));
        (100..110).for_each(|id| write_order(database, id, 2, 0));
    };
    assert_eq!(cost(run, change), 6);
    assert!((4..=12).contains(&(run.database().selects - selects)));
}

#[test]
fn more_than_can_be_listed_costs_a_copy() {
    let _simulation = scheduler::begin(1);
    // The list holds about 30 keys, and a trace may find 12.
    scheduler::shrink_limits(14);
    let run = &mut start(60);
    assert_eq!(cost(run, |database| (0..20).for_each(|id| write_order(database, id, id, 3))), 20);
    assert!((60..120).contains(&cost(run, |database| database.write("notes", 3, Some(vec![Some(2)])))));
    assert!((60..120).contains(&cost(run, |database| (0..50).for_each(|id| write_order(database, id, id, 4)))));
}

#[test]
fn a_parent_over_its_cap_is_held_until_a_child_leaves_and_holds_up_no_other() {
    let _simulation = scheduler::begin(1);
    let mut run = start(3);
    (0..MAX_ORDERS as i32).for_each(|id| write_order(&mut run.database(), 100 + id, 1, 0));
    change_orders(&run, 2..3);
    run.pass(Duration::from_secs(3));
    assert_eq!((run.checker.documents, run.world.reports().readers[0].behind_seconds), (3 + 1, 0.0));
    assert_eq!(
        Vec::from_iter(run.world.problems().into_iter().map(|problem| problem.reason)),
        [Reason::TransformFailed]
    );

    run.database().write(CHILD, 100, None);
    run.database().commit(0);
    run.pass(Duration::from_secs(1));
    assert_eq!((checker::difference(&run.world), run.world.problems()), (None, vec![]));
}
