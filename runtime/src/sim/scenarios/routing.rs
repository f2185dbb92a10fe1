use std::time::Duration;

use syncline_crds::report::Reason;

use crate::{
    model::TableName,
    sim::{
        database::CHILD,
        plan::{Plan, SinkPlan},
        run::Run,
        scheduler,
        store::FakeTarget,
        storm,
    },
    state::{Concern, Current, Noted, Removal, Request},
};

#[test]
fn a_row_for_a_new_target_holds_up_no_table_when_a_later_change_stops_its_own() {
    let _simulation = scheduler::begin(1);
    let mut plan = Plan { schema_changes: "Pause", partitions: 1, ..Plan::plain() };
    plan.sinks = vec![SinkPlan { is_routed: true, ..plan.sinks[0].clone() }];
    let mut run = Run::calm(plan, || storm::database_with(&[]));

    // The loader comes back to find the order and the change both waiting.
    run.world.plan.sinks[0].loaders = 0;
    run.world.reconcile(1.0);
    let mut database = run.database();
    database.write(CHILD, 1, Some(vec![Some(0), Some(2), Some(5)]));
    database.commit(0);
    database.edit(CHILD).columns.push("extra".into());
    database.edit(CHILD).rows.values_mut().for_each(|row| row.push(None));
    database.commit_ddl("ALTER TABLE orders ADD COLUMN extra INT NULL".into());
    storm::write_row(&mut database, "notes", 1);
    database.commit(0);
    drop(database);
    run.pass(Duration::from_secs(10));
    run.world.plan.sinks[0].loaders = 1;
    run.world.reconcile(1.0);
    run.pass(Duration::from_secs(10));

    assert_eq!(
        Vec::from_iter(run.world.problems().into_iter().map(|problem| problem.reason)),
        [Reason::SchemaChangePaused]
    );
    let contents = run.world.stores["first"].contents.lock();
    assert_eq!(["shop_notes", "shop_orders_2"].map(|target| contents.targets[target].rows.len()), [1, 1]);
}

#[test]
fn repeating_the_removal_of_a_row_that_moved_spares_it_in_its_new_target() {
    let _simulation = scheduler::begin(1);
    let mut plan = Plan::plain();
    plan.sinks = vec![SinkPlan { is_routed: true, ..plan.sinks[0].clone() }];
    let mut run = Run::calm(plan, || storm::database_with(&[]));
    run.database().write(CHILD, 1, Some(vec![Some(0), Some(2), Some(5)]));
    run.database().commit(0);
    run.settle();
    let contents = run.world.stores["first"].contents.clone();
    let newest = |target: &FakeTarget| target.rows.values().map(|row| (row.key.clone(), row.version + 10)).next();
    let (key, version) = newest(&contents.lock().targets["shop_orders_2"]).unwrap();

    // The row moves back to where an old copy lies. Its write lands after the coordinator has found that copy.
    contents.lock().write_takes = Duration::from_secs(8);
    let origin = TableName::new("shop", CHILD).at(run.world.sources.keys().next().unwrap());
    let epoch = run.world.kafka.broker.lock().truth.get::<Current>(&origin.to_string()).unwrap().unwrap().epoch;
    let removal =
        Removal::new("first", &origin, epoch, Concern::LateWrite).put_for(&[Noted { key, version, gone: false }]);
    run.world.kafka.broker.lock().append_state(&removal, None);
    run.pass(Duration::from_secs(4));
    let answered = contents.lock().acknowledged.clone();
    contents.lock().targets.get_mut("shop_orders_2").unwrap().rows.values_mut().for_each(|row| row.version = version);
    run.pass(Duration::from_secs(10));

    let contents = contents.lock();
    assert_ne!(contents.acknowledged, answered, "the removal was not repeated");
    assert_eq!(contents.targets["shop_orders_2"].rows.len(), 1);
}

/// As with documents, each record is a row that was read again, with no `before`.
#[test]
fn rows_that_move_with_no_old_image_cost_a_lookup_in_each_target_and_no_scan_or_copy() {
    const ROWS: i32 = 400;
    let _simulation = scheduler::begin(1);
    scheduler::shrink_limits(9);
    let mut plan = Plan { batch_rows: 2, ..Plan::plain() };
    plan.sinks = vec![SinkPlan { is_routed: true, has_ids: true, ..plan.sinks[0].clone() }];
    let mut run = Run::calm(plan, || storm::database_with(&[(CHILD, ROWS)]));
    let (store, origin) = (run.world.stores["first"].clone(), TableName::new("shop", CHILD).at("east"));
    store.network.weather.lock().latency = Duration::from_millis(20);
    let (read, pages) = (run.database().rows_read, store.contents.lock().pages_scanned);

    let mut database = run.database();
    database.edit(CHILD).rows.retain(|id, _| *id >= 20);
    database.edit(CHILD).rows.range_mut(..300).for_each(|(_, row)| row[3] = row[3].map(|region| (region + 1) % 3));
    database.commit(0);
    drop(database);
    let keys = Vec::from_iter((0..300).map(|id| format!(r#"["{origin}",{id}]"#)));
    for keys in keys.chunks(10) {
        run.world.kafka.broker.lock().append_state(&Request::for_keys("first", &origin, keys, Reason::Repair), None);
    }
    run.settle();
    let contents = store.contents.lock();
    assert_eq!((run.database().rows_read - read, contents.pages_scanned - pages), (280, 0));
    assert_eq!(contents.keys_fetched, 3 * 300);
}
