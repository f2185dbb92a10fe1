//! The index that users search, while its new revision is filled and waits for the swap.

use std::time::Duration;

use syncline_crds::report::Reason;

use super::edits::{pass_until, set_loaders};
use crate::sim::{
    checker,
    database::CHILD,
    network::{chance, up_to},
    plan::{Plan, SinkPlan},
    run::Run,
    scheduler, storm,
};

const ROWS: i32 = 30;

fn searched(revision: u32, is_routed: bool) -> Run {
    let sink = SinkPlan { has_ids: true, revision: Some(revision), is_routed, ..Plan::plain().sinks[0].clone() };
    let plan = Plan { sinks: vec![sink], chunk_rows: 1, ..Plan::plain() };
    Run::calm(plan, || storm::database_with(&[("notes", ROWS), (CHILD, ROWS), ("items_0", 3)]))
}

fn rebuild(run: &mut Run, revision: u32) {
    run.world.edit(|plan| plan.sinks[0].revision = Some(revision));
    run.world.reconcile(1.0);
}

/// How the targets of that revision differ from the source.
fn difference_in(run: &mut Run, revision: u32) -> Option<String> {
    let new = run.world.plan.sinks[0].revision.replace(revision);
    let difference = checker::difference(&run.world);
    run.world.plan.sinks[0].revision = new;
    difference
}

fn alias(run: &Run, name: &str) -> Option<String> {
    run.world.stores["first"].contents.lock().aliases.get(name).cloned()
}

fn change_rows(run: &Run) {
    let mut database = run.database();
    for table in ["notes", CHILD] {
        database.write(table, ROWS - 1, None);
        [0, 1, 2, ROWS - 2, ROWS].into_iter().for_each(|id| storm::write_row(&mut database, table, id));
    }
    database.commit(0);
}

#[test]
fn changes_reach_the_old_index_during_the_copy_and_none_after_the_swap() {
    let _simulation = scheduler::begin(1);
    let mut run = searched(1, true);
    run.world.sources["east"].network.weather.lock().latency = Duration::from_millis(400);
    // These wait in Kafka when the rebuild begins.
    set_loaders(&mut run, 0);
    run.database().write("notes", ROWS - 3, None);
    run.database().commit(0);
    run.database().edit("items_0").rows.clear();
    run.database().commit_ddl("TRUNCATE items_0".into());
    run.pass(Duration::from_secs(3));
    run.world.plan.sinks[0].loaders = 1;
    rebuild(&mut run, 2);
    let records = run.checker.records;
    pass_until(&mut run, |run| run.checker.records > records);
    change_rows(&run);
    run.database().change_partition(CHILD, 8, false);
    for _ in 0..30 {
        run.pass(Duration::from_secs(1));
        if difference_in(&mut run, 1).is_none() {
            break;
        }
    }
    assert_eq!((difference_in(&mut run, 1), alias(&run, "shop_notes").unwrap()), (None, "shop_notes-r1".into()));
    assert!(difference_in(&mut run, 2).is_some(), "the copy has ended already");

    // A new region's index has no swap to wait for.
    run.database().write(CHILD, ROWS + 1, Some(vec![Some(0), Some(9), Some(5)]));
    run.database().commit(0);
    pass_until(&mut run, |run| alias(run, "shop_orders_9").is_some());
    let aliases = ["shop_orders_9", "shop_orders_1"].map(|name| alias(&run, name).unwrap());
    assert_eq!(aliases, ["shop_orders_9-r2", "shop_orders_1-r1"]);

    run.settle();
    run.pass(Duration::from_secs(2));
    run.database().write("notes", 0, None);
    run.database().commit(0);
    run.settle();
    let rows = |name: &str| run.world.stores["first"].contents.lock().targets[name].rows.len();
    assert_eq!(
        (alias(&run, "shop_notes").unwrap(), rows("shop_notes-r1")),
        ("shop_notes-r2".into(), rows("shop_notes-r2") + 1)
    );
}

#[test]
fn the_old_index_follows_rows_ddl_and_sweeps_through_kills_and_a_further_revision() {
    for seed in 1..=4 {
        let _simulation = scheduler::begin(seed);
        let mut run = searched(0, seed % 2 == 0);
        for step in 0..60 {
            if step % 30 == 0 {
                rebuild(&mut run, 1 + step / 30);
            }
            if chance(0.2) {
                storm::run_ddl(&mut run.database());
            } else {
                storm::write_transaction(&mut run.database(), false);
            }
            if chance(0.05) {
                run.world.kill(fastrand::usize(..run.world.pods.len()));
            }
            run.world.reconcile(1.0);
            run.pass(up_to(Duration::from_millis(600)));
        }
        run.pass(Duration::from_secs(30));
        assert_eq!((difference_in(&mut run, 0), run.world.problems()), (None, Vec::new()), "seed {seed}");
        run.settle();
        assert_eq!(alias(&run, "shop_customers").unwrap(), "shop_customers-r2");
    }
}

#[test]
fn an_old_index_that_refuses_rows_is_reported_keeps_what_it_has_and_holds_up_no_rebuild() {
    let _simulation = scheduler::begin(1);
    scheduler::shrink_limits(6);
    let mut run = searched(0, false);
    run.world.stores["first"].contents.lock().refusing_target = Some("shop_notes".into());
    rebuild(&mut run, 1);
    run.pass(Duration::from_secs(10));
    change_rows(&run);
    run.pass(Duration::from_secs(5));
    let reasons = Vec::from_iter(run.world.problems().into_iter().map(|problem| problem.reason));
    assert_eq!((reasons, difference_in(&mut run, 1)), (vec![Reason::OldIndexOutdated], None));
    assert_eq!(run.world.stores["first"].contents.lock().targets["shop_notes"].rows.len(), ROWS as usize);
    run.settle();
}

#[test]
fn a_large_sweep_of_the_old_index_waits_for_approval_but_the_swap_does_not_wait_for_it() {
    let _simulation = scheduler::begin(1);
    let mut run = searched(0, false);
    run.world.plan.max_unapproved_rows = 5;
    run.database().edit("notes").rows.retain(|id, _| *id < 10);
    run.database().commit(0);
    rebuild(&mut run, 1);
    run.pass(Duration::from_secs(10));
    let (swaps, sweeps): (Vec<_>, Vec<_>) = run
        .world
        .reports()
        .loaders
        .remove(0)
        .pending_approvals
        .into_iter()
        .partition(|asked| asked.id.starts_with("swap"));
    assert!(sweeps.len() == 1 && sweeps[0].message.starts_with("remove 20 rows from shop_notes,"), "{sweeps:?}");
    assert_eq!(run.world.stores["first"].contents.lock().targets["shop_notes"].rows.len(), ROWS as usize);

    run.world.edit(|plan| plan.approvals.extend(swaps.into_iter().map(|swap| swap.id)));
    run.world.reconcile(1.0);
    run.pass(Duration::from_secs(10));
    assert_eq!((checker::unrest(&run.world), alias(&run, "shop_notes")), (None, Some("shop_notes-r1".into())));
}
