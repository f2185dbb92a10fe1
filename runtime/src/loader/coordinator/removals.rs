//! Sees removals through: repeats those that a late write could undo, and has other tables fill the ids that were
//! vacated in a merged target.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use serde_json::Value;
use syncline_crds::report::{Problem, Reason};

use super::{
    pass::{Pass, removals},
    state::{SinkState, grouped},
    strays::StraySearch,
    sweeps::Clearing,
};
use crate::{
    host,
    model::Origin,
    record::json,
    sink::{Failure, SinkEpoch, Target},
    state::{Concern, Entry, Leftover, MAX_KEYS, Removal, Request, Stage, StateUpdate},
};

const SEEK_EVERY: Duration = Duration::from_secs(1);
/// Each table that is asked costs its source a SELECT, so with many shards the rounds are further apart.
const PAUSE_PER_TABLE: Duration = Duration::from_millis(20);
const LONGEST_REPEAT: Duration = Duration::from_mins(1);

fn are_too_many(entries: &[Removal]) -> bool {
    entries.iter().any(|entry| entry.rows.is_empty())
        || entries.iter().map(|entry| entry.rows.len()).sum::<usize>() > MAX_KEYS
}

/// The key that a row with the same id has in the other table. `None` if this key does not tell.
fn key_in(other: &SinkEpoch, own: &SinkEpoch, key: &str) -> Option<String> {
    let values: Vec<_> = own.schema.key_columns().zip(json::elements(key.as_bytes()).skip(1)).collect();
    let mut key = format!("[{}", Value::from(other.origin.to_string()));
    for column in other.schema.key_columns() {
        let (_, value) = values.iter().find(|(own, _)| syncline_crds::same_column(&own.name, &column.name))?;
        key.extend([",", &String::from_utf8_lossy(value)]);
    }
    Some(key + "]")
}

type ByEpoch = BTreeMap<(Origin, u64), Vec<Removal>>;

fn by_epoch(pass: &Pass, concern: Concern) -> Result<ByEpoch, Problem> {
    let entries = pass.context.state.list::<Removal>(&concern.prefix(pass.context.name()))?;
    Ok(grouped(entries, |entry| (entry.origin.clone(), entry.epoch)))
}

/// Whether there is work and its time has come. It sees to it that the coordinator comes back for it.
fn is_due(pass: &Pass, has_work: bool, at: Option<Instant>) -> bool {
    let left = at.map_or(Duration::ZERO, |at| at.saturating_duration_since(host::now()));
    if has_work {
        pass.come_back_in(if left.is_zero() { SEEK_EVERY } else { left });
    }
    has_work && left.is_zero()
}

/// What the other tables are asked for.
#[derive(Default)]
struct Sought {
    keys: BTreeMap<Origin, BTreeSet<String>>,
    whole: BTreeSet<Origin>,
    /// Another source's clock may be behind the one that the delete got its version from.
    above_version: u64,
}

fn plan(state: &SinkState, vacated: &ByEpoch) -> Sought {
    let mut sought = Sought::default();
    for ((origin, number), entries) in vacated {
        let Some(epoch) = state.epoch(origin, *number) else { continue };
        let (rows, are_too_many) = (entries.iter().flat_map(|entry| &entry.rows), are_too_many(entries));
        sought.above_version = rows.clone().map(|row| row.version).fold(sought.above_version, u64::max);
        for other in state.writers_of(&epoch.target).filter(|other| epoch.shares_ids_with(other)) {
            let keys = rows.clone().map(|row| key_in(other, epoch, &row.key).filter(|_| !are_too_many));
            match keys.collect::<Option<Vec<_>>>().filter(|keys| !keys.is_empty()) {
                Some(keys) => sought.keys.entry(other.origin.clone()).or_default().extend(keys),
                None => drop(sought.whole.insert(other.origin.clone())),
            }
        }
    }
    sought
}

#[derive(Default)]
pub struct Vacancies {
    /// When other tables may next be asked.
    next: Option<Instant>,
}

impl Vacancies {
    pub fn run(&mut self, pass: &mut Pass) -> Result<(), Problem> {
        let context = pass.context.clone();
        if !is_due(pass, context.state.count::<Removal>(&Concern::Vacated.prefix(context.name())) > 0, self.next) {
            return Ok(());
        }
        let entries = by_epoch(pass, Concern::Vacated)?;
        let Sought { keys, whole, above_version } = plan(&pass.state, &entries);
        self.next = Some(host::now() + SEEK_EVERY + PAUSE_PER_TABLE * keys.len() as u32);
        // A reader that has not taken the last round's keys gets no more, and this backlog ends in whole copies.
        let is_untaken = |request: &Request| request.only_found && keys.contains_key(request.origin());
        if whole.is_empty() && context.state.list("")?.iter().any(is_untaken) {
            return Ok(());
        }
        for origin in &whole {
            pass.recopy(origin, Reason::IdVacated, above_version)?;
        }
        for (origin, keys) in keys.into_iter().filter(|(origin, _)| !whole.contains(origin)) {
            let keys = Vec::from_iter(keys);
            let put = |request| StateUpdate::put(&Request { above_version, only_found: true, ..request });
            pass.write(&Vec::from_iter(Request::of_keys(context.name(), &origin, &keys, Reason::IdVacated).map(put)))?;
        }
        pass.write(&removals(&Vec::from_iter(entries.into_values().flatten())))
    }
}

/// Removes again what late writes have brought back, and for the last time once none can come.
#[derive(Default)]
pub struct Repeats {
    next: Option<Instant>,
    /// What remains of this round, and when that began: by the monotonic clock, and in microseconds since 1970.
    round: Vec<Repeat>,
    began: Option<(Instant, u64)>,
}

enum Repeat {
    Deletes(StraySearch, Vec<Removal>),
    Sweep(Clearing, Box<Leftover>),
}

impl Repeats {
    pub fn run(&mut self, pass: &mut Pass) -> Result<(), Problem> {
        if self.round.is_empty() {
            self.round = self.next_round(pass)?;
            self.began = (!self.round.is_empty()).then(|| (host::now(), host::now_micros()));
        }
        let Some((began, micros)) = self.began else { return Ok(()) };
        for mut repeat in std::mem::take(&mut self.round) {
            let is_done = match &mut repeat {
                Repeat::Deletes(search, entries) => repeat_deletes(pass, search, entries, micros),
                Repeat::Sweep(clearing, leftover) => repeat_sweep(pass, clearing, leftover, micros),
            };
            if !is_done.inspect_err(|_| self.round.clear())? {
                self.round.push(repeat);
            }
        }
        if self.round.is_empty() {
            // Where a round takes a scan of a large target, the store is left in peace for most of the time.
            let pause = pass.state.spec.loader.retry.request_timeout.0.clamp(SEEK_EVERY, LONGEST_REPEAT);
            let pause = pause.max(host::since(began) * 4);
            self.next = Some(host::now() + pause);
            pass.come_back_in(pause);
        }
        Ok(())
    }

    fn next_round(&self, pass: &Pass) -> Result<Vec<Repeat>, Problem> {
        let (view, sink, mut watched) = (&pass.context.state, pass.context.name(), pass.context.entries::<Leftover>()?);
        watched.retain(|leftover| matches!(leftover.stage, Stage::Watched(_)));
        if !is_due(pass, !watched.is_empty() || view.count::<Removal>(&Concern::LateWrite.prefix(sink)) > 0, self.next)
        {
            return Ok(Vec::new());
        }
        let deletes =
            |all: Vec<Removal>| Repeat::Deletes(StraySearch::new(all.iter().flat_map(|one| &one.rows), false), all);
        let sweeps = watched.into_iter().map(|leftover| Repeat::Sweep(Clearing::default(), leftover.into()));
        Ok(by_epoch(pass, Concern::LateWrite)?.into_values().map(deletes).chain(sweeps).collect())
    }
}

/// The entries are one table's, and only a round that `began` after their time is their last.
fn repeat_deletes(
    pass: &mut Pass,
    search: &mut StraySearch,
    entries: &mut Vec<Removal>,
    began: u64,
) -> Result<bool, Problem> {
    let (origin, until) = (&entries[0].origin.clone(), entries.iter().map(|entry| entry.until).fold(0, u64::max));
    match (!are_too_many(entries)).then(|| search.resume(pass, origin)) {
        Some(Ok(false)) => return Ok(false),
        Some(Ok(true)) => entries.retain(|entry| entry.until < began),
        Some(Err(Failure::Unavailable(problem))) => return Err(problem),
        _ if until < began => drop(pass.recopy(origin, Reason::LateWrite, 0)?),
        _ => pass.write(&[StateUpdate::put(&Removal { rows: Vec::new(), until, ..entries.swap_remove(0) })])?,
    }
    pass.write(&removals(entries)).map(|()| true)
}

fn repeat_sweep(pass: &Pass, clearing: &mut Clearing, leftover: &Leftover, began: u64) -> Result<bool, Problem> {
    let old = pass.state.epoch(&leftover.origin, leftover.epoch);
    let targets = old.map(|old| Target::of_leftover(&pass.state.can, leftover, old)).unwrap_or_default();
    let swept = clearing.count(pass, &targets, leftover.older_than).and_then(|is_counted| {
        // Another writer's rows are no late writes of ours.
        let older = clearing.counts().total();
        Ok(is_counted
            && (older.rows == 0 || older.foreign > 0 || clearing.remove(pass, &targets, leftover.older_than)?))
    });
    // A sweep that has started over meanwhile has written the entry anew.
    let is_last = matches!(leftover.stage, Stage::Watched(until) if until < began)
        && pass.context.state.get(&leftover.id())?.as_ref() == Some(leftover);
    match swept {
        Err(Failure::Unavailable(problem)) => Err(problem),
        Ok(false) => Ok(false),
        _ if is_last => pass.record(&removals(std::slice::from_ref(leftover))).map(|()| true),
        _ => Ok(true),
    }
}
