//! A table without a key, whose topic must amount to its rows, identical ones included.
//!
//! `SYNCLINE_TEST_KEYLESS_SEEDS` says how many storms to run.

use std::{collections::BTreeMap, time::Duration};

use serde_json::Value;

use crate::sim::{
    broker::{Fate, Log},
    database::{Database, FakeTable, Values},
    network::{LONGEST_DELAY, chance, up_to},
    plan::Plan,
    run::Run,
    scheduler, storm,
    world::World,
};

const TABLE: &str = "notes";

fn row(values: i32) -> Values {
    vec![Some(fastrand::i32(..).rem_euclid(values)), chance(0.7).then(|| fastrand::i32(0..2))]
}

fn start(plan: Plan, rows: Vec<Values>) -> Run {
    let uses_gtids = fastrand::bool();
    Run::new(World::new(Plan { sinks: Vec::new(), ..plan }, || {
        let mut database = storm::database_with(&[]);
        // The maps would name a primary key.
        database.has_full_metadata = false;
        (database.uses_gtids, database.keyless) = (uses_gtids, vec![TABLE.into()]);
        let (columns, rows) = (vec!["id".into(), "amount".into()], (0..).zip(rows.clone()).collect());
        *database.edit(TABLE) = FakeTable { columns, rows, ..FakeTable::default() };
        database.commit(0);
        database
    }))
}

fn committed(log: &Log) -> impl Iterator<Item = (&str, Value)> {
    let entries = log.entries.iter().filter(|entry| entry.fate == Fate::Committed);
    entries.filter_map(|entry| Some((&*entry.key, serde_json::from_slice(entry.value.as_deref()?).ok()?)))
}

/// In order, what a consumer has that follows the records and the sweeps, and what the table has.
fn both_sides(run: &Run) -> [Vec<Values>; 2] {
    let broker = run.world.kafka.broker.lock();
    let [state, data] = [&broker.state, &broker.data].map(|topic| topic.iter().flat_map(|topic| &topic.partitions));
    let actions = state.flat_map(committed).map(|(_, value)| value["entry"]["action"].clone());
    let swept = actions
        .filter(|action| action["origin"]["table"] == TABLE)
        .filter_map(|sweep| sweep["olderThan"].as_u64())
        .max();
    let latest = BTreeMap::from_iter(data.flat_map(committed));
    let kept = latest.values().filter(|record| record["syncline"]["version"].as_u64() > swept && record["op"] != "d");
    let cell = |record: &Value, column: &str| record["after"][column].as_i64().map(|value| value as i32);
    let mut sides: [Vec<_>; 2] = [
        kept.map(|record| vec![cell(record, "id"), cell(record, "amount")]).collect(),
        run.database().tables[TABLE].rows.values().cloned().collect(),
    ];
    sides.iter_mut().for_each(|side| side.sort());
    sides
}

fn change(database: &mut Database, values: i32) {
    if chance(0.005) {
        database.edit(TABLE).rows.clear();
        return database.commit_ddl(format!("TRUNCATE {TABLE}"));
    }
    for _ in 0..fastrand::usize(1..6) {
        database.write_whole(TABLE, fastrand::i32(0..60), chance(0.6).then(|| row(values)));
    }
    if chance(0.02) {
        database.log_as_statement();
    }
    database.commit(fastrand::u64(..20_000));
}

#[test]
fn the_topic_ends_equal_through_kills_trouble_full_backlogs_and_copies() {
    let seeds = std::env::var("SYNCLINE_TEST_KEYLESS_SEEDS").map_or(3, |count| count.parse().unwrap());
    for seed in 0..seeds {
        let _simulation = scheduler::begin(seed);
        scheduler::shrink_limits([0, 10, 13][seed as usize % 3]);
        let (values, chunk_rows) = ([2, 9, 40][fastrand::usize(..3)], fastrand::u32(1..9));
        let plan = Plan { chunk_rows, at_least_once: chance(0.3), ..Plan::plain() };
        let mut run = start(plan, (0..40).map(|_| row(values)).collect());
        run.database().read_time = up_to(Duration::from_millis(60));
        let network = run.world.sources["east"].network.clone();
        network.weather.lock().trouble = [0.0, 0.01][fastrand::usize(..2)];
        for _ in 0..200 {
            run.world.reconcile(1.0);
            change(&mut run.database(), values);
            run.pass(up_to(Duration::from_millis(120)));
            if chance(0.02) {
                run.world.kill(0);
            }
        }
        network.weather.lock().trouble = 0.0;
        run.world.reconcile(1.0);
        run.pass(LONGEST_DELAY);
        run.settle();
        let [topic, table] = both_sides(&run);
        assert_eq!(topic, table, "with seed {seed}");
    }
}

#[test]
fn a_log_is_counted_a_tenth_of_the_time_and_each_insert_is_one_record() {
    let _simulation = scheduler::begin(1);
    let mut run = start(Plan::plain(), Vec::new());
    run.settle();
    run.database().read_time = Duration::from_millis(500);
    let selects = run.database().selects;
    for id in 0..200 {
        let mut database = run.database();
        database.write_whole(TABLE, id, Some(vec![Some(id), None]));
        database.commit(0);
        drop(database);
        run.pass(Duration::from_millis(50));
    }
    run.pass(Duration::from_secs(1));
    let [topic, table] = both_sides(&run);
    assert_eq!((topic, run.checker.records), (table, 200));
    assert!(run.database().selects - selects <= 3);
}
