use std::{
    panic::catch_unwind,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    thread,
    time::Instant,
};

use tracing_subscriber::fmt::{format::Writer, time::FormatTime};

use super::{
    run::{Tally, simulate},
    scheduler,
};
use crate::telemetry::Shared;

/// About half a minute's worth in the dev build.
const FAULTS: u64 = 10_000;

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|value| value.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

struct VirtualTime;

impl FormatTime for VirtualTime {
    fn format_time(&self, line: &mut Writer<'_>) -> std::fmt::Result {
        write!(line, "{:10.6} [{}]", scheduler::micros() as f64 / 1e6, scheduler::current())
    }
}

#[test]
fn the_guarantees_hold_under_faults_and_everything_settles() {
    if let Some(seed) = setting("SYNCLINE_SIM_TRACE") {
        let log = tracing_subscriber::fmt().with_max_level(tracing::Level::DEBUG).with_timer(VirtualTime);
        let log = log.with_target(false).with_level(false).with_ansi(false).with_test_writer().finish();
        return println!("{:?}", tracing::subscriber::with_default(log, || simulate(seed)));
    }
    let (first, wanted) = (setting("SYNCLINE_SIM_SEED").unwrap_or(1), setting("SYNCLINE_SIM_FAULTS").unwrap_or(FAULTS));
    let (next, total, failed, start) =
        (AtomicU64::new(first), Shared::<Tally>::default(), Shared::<Vec<u64>>::default(), Instant::now());
    let faults = |tally: &Tally| tally.events + tally.spoilt_calls;
    let work = || {
        while faults(&total.lock()) < wanted && failed.lock().len() < 20 {
            let seed = next.fetch_add(1, Relaxed);
            // A thread of its own, so that a panic names the seed and leaves nothing behind.
            let thread =
                thread::Builder::new().name(format!("seed {seed}")).spawn(move || catch_unwind(|| simulate(seed)));
            let Ok(tally) = thread.unwrap().join().unwrap() else {
                failed.lock().push(seed);
                continue;
            };
            let mut total = total.lock();
            (total.events, total.spoilt_calls) = (total.events + tally.events, total.spoilt_calls + tally.spoilt_calls);
            (total.records, total.settled_in) = (total.records + tally.records, total.settled_in.max(tally.settled_in));
        }
    };
    thread::scope(|scope| (0..thread::available_parallelism().unwrap().get()).for_each(|_| drop(scope.spawn(work))));

    let (seeds, Tally { events, spoilt_calls, records, settled_in, .. }) = (next.into_inner() - first, &*total.lock());
    println!(
        "{seeds} seeds in {:.0?}, with {events} events and {spoilt_calls} spoilt calls. {records} records were checked, and the \
         slowest seed settled in {settled_in:.0?}.",
        start.elapsed()
    );
    let failed = failed.lock();
    assert!(failed.is_empty(), "these seeds failed: {failed:?}. Follow one with `cargo xtask simulate --trace SEED`");
}

#[test]
fn a_seed_repeats_its_trace() {
    let [first, second, other] = [3, 3, 4].map(simulate);
    assert_eq!(first, second);
    assert_ne!(first.trace, other.trace);
}
