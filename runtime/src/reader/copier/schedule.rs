//! Which job comes next.

use std::{sync::Arc, time::Instant};

use syncline_crds::{
    Snapshot,
    report::{Reason, SinkLag, TopicReport},
};

use super::gate::Gate;
use crate::{
    host,
    model::TableName,
    mysql::{
        Task,
        snapshot::{Scan, Selection},
    },
    reader::{
        Capture,
        status::ReaderStatus,
        tables::{CapturedTable, Tables},
    },
    record::Chunk,
};

/// A paced copy lets this many rows wait for a sink, so that a fresh change is never far back in the queue.
const PACED_ROWS: u64 = 100_000;
/// A sink this far behind is down or suspended, and does not hold up a copy that other sinks wait for.
const STRAGGLER_SECONDS: f64 = 60.0;
const KEYS_PER_JOB: usize = 500;

/// The sinks' lag as last measured, and the rows copied since.
pub struct Backlog {
    pub topic: Option<TopicReport>,
    pub copied: u64,
}

/// Lists of keys go first: they are few, and stand for fresh changes.
pub fn next_task(
    tables: &Tables,
    gate: &Gate,
    capture: Capture<'_>,
    settings: &Snapshot,
    backlog: impl FnOnce() -> Backlog,
    now: Instant,
) -> Option<(TableName, Task)> {
    let is_ready = |(_, table): &(_, &CapturedTable)| !table.reads.is_empty() && table.may_read(now);
    let (listing, copying) = (tables.listing().filter(is_ready), tables.copying().filter(is_ready));
    listing.clone().chain(copying.clone()).next()?;
    // Under a cap a chunk is a fraction of a second's rows, so that the rate is even.
    let most_rows = settings.max_rows_per_second.map_or(settings.chunk_rows, |cap| settings.chunk_rows.min(cap / 4));
    let rows = |table: &CapturedTable| Chunk::rows_that_fit(table.row_bytes, most_rows);
    let first = |task: &dyn Fn(&TableName, &CapturedTable) -> Option<Task>| {
        let mut rested = listing.clone().filter(|(_, table)| table.pace.reread_at.is_none_or(|at| now >= at));
        rested.find_map(|(name, table)| task(name, table).map(|task| (name.clone(), task)))
    };
    // Without a key, one row costs as much as all.
    let most_keys = |table: &CapturedTable| table.identity().map_or(host::limit(KEYS_PER_JOB) as u64, |_| u64::MAX);
    let may_scan = |table: &CapturedTable| {
        let open = || copying.clone().filter(|(_, table)| table.window.is_scanning()).count();
        !table.is_unindexed() || table.window.scan.is_some() || open() < settings.parallelism as usize
    };
    first(&|_, table| key_task(table, rows(table).min(most_keys(table)))).or_else(|| {
        let backlog = backlog();
        let refresh = first(&|name, table| {
            let most = || u64::from(capture.refresh_rate(name) / 4).max(1);
            refresh_task(table, || rows(table).min(most())).filter(|_| now >= table.refresh_at && backlog.has_room(&[]))
        });
        refresh.or_else(|| {
            copying.clone().find_map(|(name, table)| {
                let task = &table.reads.copy.as_ref().filter(|_| gate.hold(&table.reads).is_none())?.task;
                range_task(table, rows(table), settings.parallelism as usize + 2)
                    .filter(|_| may_scan(table))
                    .filter(|_| !task.is_paced || backlog.has_room(&task.sinks))
                    .filter(|_| task.reason != Reason::Cascade || now >= table.cascades_rest_until)
                    .map(|task| (name.clone(), task))
            })
        })
    })
}

/// One at a time, so that the list needs no record of which keys are under way.
fn key_task(table: &CapturedTable, count: u64) -> Option<Task> {
    let keys = if table.window.is_reading_keys() { Vec::new() } else { table.reads.next_keys(count as usize) };
    (!keys.is_empty()).then_some(Task::Read(Selection::Keys(keys)))
}

/// One at a time too.
fn refresh_task(table: &CapturedTable, rows: impl FnOnce() -> u64) -> Option<Task> {
    let is_running = table.window.tasks().any(|task| matches!(task, Task::Refresh { .. }));
    table
        .reads
        .refreshes
        .next()
        .filter(|_| !is_running && table.backlog.has_room_for_refreshes())
        .map(|matching| Task::Refresh { matching: matching.clone(), rows: rows() })
}

/// Keeps `ahead` chunks cut, so that no worker waits for a split.
fn range_task(table: &CapturedTable, rows: u64, ahead: usize) -> Option<Task> {
    let copy = table.reads.copy.as_ref()?;
    if table.is_unindexed() {
        let range = copy.unsplit.first().filter(|_| !table.window.tasks().any(|task| matches!(task, Task::Scan(_))))?;
        let open = table.window.scan.as_ref().filter(|_| copy.started.is_some());
        return Some(Task::Scan(
            open.map_or_else(|| Arc::new(Scan::new(range.clone(), rows)), |(_, scan)| scan.clone()),
        ));
    }
    let is_running = |range| {
        table.window.tasks().any(|task| matches!(task, Task::Read(Selection::Range(running)) if running == range))
    };
    let mut waiting = copy.chunks.iter().filter(|range| !is_running(*range));
    let is_splitting = table.window.tasks().any(|task| matches!(task, Task::Split { .. }));
    match copy.unsplit.first() {
        Some(range) if !is_splitting && waiting.clone().count() < ahead => {
            Some(Task::Split { range: range.clone(), rows, count: ahead })
        }
        _ => waiting.next().map(|range| Task::Read(Selection::Range(range.clone()))),
    }
}

impl Backlog {
    pub fn of(status: &ReaderStatus) -> Self {
        Self { topic: status.report.lock().topic.clone(), copied: *status.copied_since_lag.lock() }
    }

    /// Whether these sinks, or all if none is named, can take more.
    pub fn has_room(&self, sinks: &[String]) -> bool {
        let lags = self
            .topic
            .iter()
            .flat_map(|topic| &topic.sinks)
            .filter(|lag| sinks.is_empty() || sinks.contains(&lag.sink));
        let rows = |lag: &SinkLag| lag.partitions.iter().map(|partition| partition.rows).sum::<u64>();
        let live =
            lags.clone().filter(|lag| lag.partitions.iter().all(|partition| partition.seconds < STRAGGLER_SECONDS));
        live.map(rows).max().or_else(|| lags.map(rows).min()).is_none_or(|rows| rows + self.copied < PACED_ROWS)
    }
}

#[cfg(test)]
mod tests {
    use syncline_crds::report::Lag;

    use super::*;

    #[test]
    fn a_copy_waits_for_its_slowest_sink_but_not_for_one_that_is_down() {
        let sink = |name: &str, rows, seconds| SinkLag { sink: name.into(), partitions: vec![Lag { rows, seconds }] };
        let sinks = vec![sink("quick", 10, 0.1), sink("slow", 90_000, 5.0), sink("down", 9_000_000, 900.0)];
        let backlog =
            |copied| Backlog { topic: Some(TopicReport { sinks: sinks.clone(), ..TopicReport::default() }), copied };
        assert!(backlog(0).has_room(&[]));
        assert!(!backlog(20_000).has_room(&[]));
        assert!(backlog(20_000).has_room(&["quick".into()]));
        assert!(!backlog(0).has_room(&["down".into()]));
    }
}
