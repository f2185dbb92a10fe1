use std::time::Duration;

use tokio_util::sync::CancellationToken;

use crate::{
    host,
    ports::{Kafka, TOMBSTONES_KEPT},
    sim::{broker::Fate, plan::Plan, run::Run, scheduler, storm, world::Program},
    state::{StateUpdate, Verified},
    telemetry::liveness,
};

fn calm() -> Run {
    Run::calm(Plan::plain(), || storm::database_with(&[("notes", 10)]))
}

fn change_a_row(run: &Run) {
    storm::write_row(&mut run.database(), "notes", 7);
    run.database().commit(0);
}

fn pass_alive(run: &mut Run, minutes: u32) {
    for _ in 0..minutes * 6 {
        run.pass(Duration::from_secs(10));
        assert_eq!(run.world.stuck(), [""; 0]);
    }
}

#[test]
fn views_that_never_recover_from_a_paused_broker_are_made_anew() {
    for pause in [1, 100] {
        let _simulation = scheduler::begin(1);
        let mut run = calm();
        *run.world.kafka.views_hang_before.lock() = scheduler::micros();
        run.world.kafka.network.weather.lock().down_until = scheduler::after(Duration::from_secs(pause));
        change_a_row(&run);
        run.pass(Duration::from_secs(pause));
        // Only a loader and a reader that see each other's entries can mend this.
        run.world.stores.values().for_each(|store| store.contents.lock().targets.clear());
        let taken = run.settle();
        assert!(taken < Duration::from_secs(if pause == 1 { 200 } else { 30 }), "{taken:?} after {pause} s");
    }
}

#[test]
fn a_view_that_may_have_missed_a_tombstone_is_given_up() {
    let _simulation = scheduler::begin(1);
    let mut run = calm();
    run.world.pods.drain(..).for_each(|pod| scheduler::kill(pod.pid));
    let (kafka, pid, (outcome, mut synced)) =
        (run.world.kafka.clone(), scheduler::new_process(0), tokio::sync::oneshot::channel());
    scheduler::spawn(pid, move || {
        let state = kafka.open_state().unwrap();
        scheduler::sleep(Duration::from_secs(5));
        outcome.send(state.sync()).unwrap();
    });
    run.pass(Duration::from_secs(3));
    scheduler::pause(pid, TOMBSTONES_KEPT);
    let mut broker = run.world.kafka.broker.lock();
    broker.append_state(&[StateUpdate::remove::<Verified>("")], None);
    broker.state.as_mut().unwrap().partitions[0].entries.last_mut().unwrap().fate = Fate::Void;
    drop(broker);
    run.pass(TOMBSTONES_KEPT + Duration::from_secs(5));
    assert!(synced.try_recv().unwrap().unwrap_err().message.contains("read it anew"));
}

#[test]
fn no_outage_and_no_pause_fails_liveness() {
    let _simulation = scheduler::begin(1);
    let mut run = calm();
    for network in run.world.networks() {
        network.weather.lock().down_until = scheduler::after(Duration::from_mins(6));
        change_a_row(&run);
        pass_alive(&mut run, 6);
        run.settle();
    }
    run.world.pods.iter().for_each(|pod| scheduler::pause(pod.pid, Duration::from_mins(20)));
    pass_alive(&mut run, 21);
    change_a_row(&run);
    run.settle();
}

#[test]
fn loops_that_hang_fail_liveness_after_five_minutes() {
    let _simulation = scheduler::begin(1);
    let mut run = calm();
    *run.world.kafka.calls_hang.lock() = true;
    change_a_row(&run);
    pass_alive(&mut run, 4);
    run.pass(Duration::from_mins(2));
    assert!(run.world.stuck().contains(&"monitor") && run.world.stuck().len() == run.world.pods.len());
}

#[test]
fn a_long_wait_for_a_server_is_no_hang() {
    let _simulation = scheduler::begin(1);
    let mut run = calm();
    run.world.pods.drain(..).for_each(|pod| scheduler::kill(pod.pid));
    let loops = liveness::Liveness::default();
    let watched = loops.clone();
    scheduler::spawn(scheduler::WORLD, move || {
        let (_watchdog, wait) =
            (watched.start_watchdog(), || host::pause(&CancellationToken::new(), Duration::from_mins(7)));
        watched.watch("coordinator", || liveness::outside(wait) && wait());
    });
    for stuck in [None, Some("coordinator"), None] {
        run.pass(Duration::from_secs(390));
        assert_eq!(loops.stuck(), stuck);
    }
}

#[test]
fn versions_rise_without_transactions_though_the_records_that_no_checkpoint_covers_are_gone() {
    let _simulation = scheduler::begin(1);
    let mut run = Run::calm(Plan { at_least_once: true, ..Plan::plain() }, || storm::database_with(&[("notes", 10)]));
    let rows = |run: &Run| {
        let broker = run.world.kafka.broker.lock();
        broker.data.iter().flat_map(|topic| &topic.partitions).map(|log| log.entries.len()).sum::<usize>()
    };
    // Each reader's clock is up to four seconds from the last one's. The checker fails the run if a version falls.
    for _ in 0..12 {
        run.pass(Duration::from_secs(5));
        let before = rows(&run);
        change_a_row(&run);
        while rows(&run) == before {
            run.pass(Duration::from_micros(200));
        }
        let reader = run.world.pods.iter().position(|pod| matches!(pod.program, Program::Reader(_)));
        run.world.kill(reader.unwrap());
        let mut broker = run.world.kafka.broker.lock();
        broker.data.iter_mut().flat_map(|topic| &mut topic.partitions).for_each(|log| log.start = log.stable);
        drop(broker);
        run.world.reconcile(1.0);
    }
    run.settle();
}
