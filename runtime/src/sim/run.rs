//! Drives a world through time, and checks it after every step.

use std::{sync::MutexGuard, time::Duration};

use super::{
    checker::{self, Checker},
    database::Database,
    network::{LONGEST_DELAY, SPOILT_CALLS, chance, up_to},
    plan::Plan,
    scheduler::{self, after, micros},
    storm,
    world::World,
};

const STORM: Duration = Duration::from_secs(40);
/// Once faults stop and a person does what the status asks.
const SETTLES_WITHIN: Duration = Duration::from_mins(5);

pub struct Run {
    pub world: World,
    pub checker: Checker,
}

#[derive(Debug, Default, PartialEq)]
pub struct Tally {
    /// Kills, pauses, outages, lost topics, edits and the like.
    pub events: u64,
    pub spoilt_calls: u64,
    pub records: u64,
    pub settled_in: Duration,
    pub trace: u64,
}

impl Run {
    pub fn new(world: World) -> Self {
        Self { world, checker: Checker::default() }
    }

    /// With no faults, and settled after its first copies. `scheduler::begin` comes first.
    pub fn calm(plan: Plan, database: impl Fn() -> Database) -> Self {
        let mut run = Self::new(World::new(plan, database));
        run.settle();
        run
    }

    /// The first source's.
    pub fn database(&self) -> MutexGuard<'_, Database> {
        self.world.sources[&self.world.plan.sources[0]].database.lock()
    }

    pub fn pass(&mut self, duration: Duration) {
        let end = after(duration);
        scheduler::spawn(scheduler::WORLD, move || scheduler::sleep(duration));
        while micros() < end {
            scheduler::step();
            self.checker.check_step(&self.world);
        }
    }

    /// Gives how long it took until the status was green and every sink equal to the sources.
    pub fn settle(&mut self) -> Duration {
        let start = micros();
        loop {
            self.world.reconcile(1.0);
            self.pass(Duration::from_secs(2));
            let taken = Duration::from_micros(micros() - start);
            let Some(trouble) = checker::unrest(&self.world).or_else(|| checker::difference(&self.world)) else {
                return taken;
            };
            assert!(taken < SETTLES_WITHIN, "it has not settled: {trouble}");
            if chance(0.3) {
                self.world.attend();
            }
        }
    }
}

pub fn simulate(seed: u64) -> Tally {
    let _simulation = scheduler::begin(seed);
    SPOILT_CALLS.set(0);
    scheduler::shrink_limits([0, 10, 13][fastrand::usize(..3)]);
    let plan = Plan::random();
    let shares_ids = plan.shares_ids;
    let (mut run, mut events) = (Run::new(World::new(plan, || storm::database(shares_ids))), 0);
    run.world.stores.values().for_each(|store| store.contents.lock().incarnation = chance(0.3).then_some(0));
    let (faults, fault_share) = (storm::choose_faults(), fastrand::f64() / 2.0);
    let (ddl_share, logs_statements) = ([0.0, 0.02, 0.1][fastrand::usize(..3)], chance(0.2));
    let minimal_share = if run.world.plan.has_documents && chance(0.3) { 0.1 } else { 0.0 };
    run.world.reconcile(1.0);
    while micros() < STORM.as_micros() as u64 {
        run.pass(up_to(Duration::from_millis(if chance(0.7) { 50 } else { 1000 })));
        let world = &mut run.world;
        let mut database = fastrand::choice(world.sources.values()).unwrap().database.lock();
        database.logs_minimal_images = chance(minimal_share);
        if chance(ddl_share) {
            storm::run_ddl(&mut database)
        } else {
            storm::write_transaction(&mut database, logs_statements)
        }
        drop(database);
        // Losses and edits are rarer, since each puts off all else for a while.
        let fault = fastrand::choice(&faults)
            .filter(|fault| chance(fault_share) && (**fault as u8 <= storm::Fault::RefuseRows as u8 || chance(0.2)));
        events += u64::from(fault.is_some_and(|fault| storm::strike(world, &mut run.checker, *fault)));
        if chance(0.05) {
            let network = fastrand::choice(world.networks()).unwrap();
            let mut weather = network.weather.lock();
            weather.trouble = [0.0, 0.02, 0.1, 0.3][fastrand::usize(..4)];
            weather.latency = Duration::from_millis([1, 1, 10, 100][fastrand::usize(..4)]);
            world.kafka.broker.lock().compact_state();
        }
        if chance(0.01) {
            world.attend();
        }
        world.reconcile(0.5);
    }

    tracing::debug!("the faults stop");
    for network in run.world.networks() {
        let mut weather = network.weather.lock();
        (weather.trouble, weather.latency) = (0.0, Duration::from_millis(1));
    }
    run.world.stores.values().for_each(|store| store.contents.lock().is_picky = false);
    run.world.sources.values().for_each(|mysql| storm::mend_rows(&mut mysql.database.lock()));
    // Until then a late write may land, or a paused process wake.
    run.world.reconcile(1.0);
    run.pass(LONGEST_DELAY);
    let settled_in = LONGEST_DELAY + run.settle();
    Tally {
        events,
        spoilt_calls: SPOILT_CALLS.get(),
        records: run.checker.records,
        settled_in,
        trace: scheduler::trace(),
    }
}
