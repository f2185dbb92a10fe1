//! What the coordinator's parts act through: calls to the sink, writes to the state topic, and when to come back.
//!
//! Every change goes through [`Pass::change`] or [`Pass::write`], which first make sure of the lease. So a coordinator
//! that has lost its place changes nothing more, but for the one call that a pause may have come before.

use std::{
    cell::{Cell, RefCell},
    collections::{BTreeMap, BTreeSet},
    rc::Weak,
    sync::Arc,
    time::{Duration, Instant},
};

use serde::Serialize;
use sha2::{Digest, Sha256};
use syncline_crds::report::{PendingApproval, Problem, Reason};
use tokio_util::sync::CancellationToken;

use super::state::SinkState;
use crate::{
    host,
    loader::context::LoaderContext,
    model::Origin,
    sink::{Failure, Progress, Question, Target, TargetChange, TargetStatus},
    state::{Entry, Offsets, PendingRecopy, Phase, Prepared, Presence, RemovedSource, RoutedTarget, StateUpdate},
    telemetry::liveness,
};

pub const FOLLOW_UP_AFTER: Duration = Duration::from_millis(200);
pub const RETRY_AFTER: Duration = Duration::from_secs(1);
/// How soon a target is noticed that someone dropped or altered while its table was quiet.
pub const INSPECT_EVERY: Duration = Duration::from_secs(60);
/// A pass looks at every table and barrier. Passes begin this far apart for each, so they take a small share of the time.
const PERIOD_PER_TABLE: Duration = Duration::from_micros(50);

pub struct Pass {
    pub context: Arc<LoaderContext>,
    pub state: SinkState,
    /// The tables whose targets have changed, and may need finishing.
    pub to_finish: Vec<Origin>,
    pub failed_scans: RefCell<FailedScans>,
    /// The questions for the next shared scan. One whose asker has gone is void.
    pub questions: RefCell<Vec<Weak<Question>>>,
    ended: CancellationToken,
    began: Instant,
    /// The latest moment for the next pass.
    next: Cell<Instant>,
}

/// A scan that fails far into its target does so only every few passes, and must be reported all the same.
#[derive(Default)]
pub struct FailedScans {
    /// Those that no scan has got through since.
    pub targets: BTreeSet<String>,
    /// This pass has left off in one of them.
    pub is_retrying: bool,
}

pub fn removals<T: Entry>(entries: &[T]) -> Vec<StateUpdate> {
    entries.iter().map(|entry| StateUpdate::remove::<T>(&entry.id())).collect()
}

impl Pass {
    pub fn new(context: Arc<LoaderContext>, ended: CancellationToken) -> Self {
        let (state, now, (to_finish, failed_scans, questions)) =
            (SinkState::new(&context), host::now(), Default::default());
        Self { state, context, to_finish, failed_scans, questions, ended, began: now, next: now.into() }
    }

    pub fn come_back_in(&self, delay: Duration) {
        self.next.set(self.next.get().min(host::now() + delay));
    }

    /// A pass is also due when the state topic has news. False once the coordinator is to end.
    pub fn wait_until_due(&mut self) -> bool {
        let rest = (PERIOD_PER_TABLE * self.state.epochs.len().max(self.state.barriers.len()) as u32)
            .saturating_sub(host::since(self.began));
        if !rest.is_zero() {
            host::pause(&self.ended, rest);
        }
        let mut changes = self.context.state.changes();
        while host::now() < self.next.get() && !self.state.is_outdated(&self.context) && !self.ended.is_cancelled() {
            let left = self.next.get().saturating_duration_since(host::now());
            host::wait(left, self.ended.run_until_cancelled(changes.changed()));
        }
        self.began = host::now();
        self.next.set(self.began + INSPECT_EVERY);
        !self.ended.is_cancelled()
    }

    /// Waits for a call to the sink that changes nothing.
    pub fn read<T>(&self, call: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
        let ended = || Err(Problem::new(Reason::PartitionsLost, "this loader no longer has partition 0").into());
        liveness::outside(|| host::block_on(self.ended.run_until_cancelled(call))).unwrap_or_else(ended)
    }

    pub fn change<T>(&self, call: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
        self.context.lease.hold(&self.ended)?;
        self.read(call)
    }

    pub fn write(&self, updates: &[StateUpdate]) -> Result<(), Problem> {
        if updates.is_empty() {
            return Ok(());
        }
        self.context.lease.hold(&self.ended)?;
        self.context.state.write(updates)
    }

    /// Returns once the view shows the updates.
    pub fn record(&self, updates: &[StateUpdate]) -> Result<(), Problem> {
        self.write(updates)?;
        self.context.state.sync()
    }

    pub fn inspect(&self, target: &Target) -> Result<TargetStatus, Failure> {
        self.read(self.context.sink.targets.inspect(target))
    }

    pub fn apply(&self, target: &Target, change: TargetChange<'_>) -> Result<Progress, Failure> {
        self.change(self.context.sink.targets.apply(target, change))
    }

    /// One target that has gone must not keep a change from a table's others.
    pub fn apply_if_there(&self, target: &Target, change: TargetChange<'_>) -> Result<Progress, Failure> {
        match self.apply(target, change) {
            Err(Failure::Missing) => Ok(Progress::Done),
            outcome => outcome,
        }
    }

    /// The group's offsets, in at least the partitions that these places name.
    pub fn committed<'a>(&self, places: impl Iterator<Item = &'a Offsets>) -> Result<BTreeMap<i32, i64>, Problem> {
        let partitions = places.map(|place| place.offsets.len().max(1) as u32).max();
        partitions.map_or(Ok(BTreeMap::new()), |partitions| self.context.committed(partitions))
    }

    /// The same for the same action, whichever loader asks and whenever.
    pub fn approval_id(&self, kind: &str, action: &impl Serialize) -> String {
        let described = serde_json::to_vec(&(self.context.name(), action)).expect("actions have only text keys");
        format!("{kind}-{}", hex::encode(&Sha256::digest(described)[..5]))
    }

    /// Announces it, and gives it for the report.
    pub fn ask(&self, id: String, message: String) -> PendingApproval {
        self.context.status.warn(Reason::ApprovalNeeded, format!("add {id} to spec.approvals to {message}"));
        PendingApproval { id, message }
    }

    pub fn put_prepared(&mut self, prepared: Prepared) -> Result<(), Problem> {
        if self.state.prepared.get(&prepared.origin) != Some(&prepared) {
            self.write(&[StateUpdate::put(&prepared)])?;
            self.state.prepared.insert(prepared.origin.clone(), prepared);
        }
        Ok(())
    }

    /// Keeps the table's records below this version out, should the topic be read again.
    pub fn raise_min_version(&mut self, origin: &Origin, version: u64) -> Result<(), Problem> {
        let Some(prepared) = self.state.prepared.get(origin).cloned() else { return Ok(()) };
        self.put_prepared(Prepared { min_version: prepared.min_version.max(version), ..prepared })
    }

    /// Comes before the table's rows below this version are swept. Its outgoing targets follow in their own time.
    pub fn begin_sweep(&mut self, origin: &Origin, below: u64) -> Result<(), Problem> {
        let Some(mut prepared) = self.state.prepared.get(origin).cloned() else { return Ok(()) };
        prepared.min_version = prepared.min_version.max(below);
        if let Some(outgoing) = prepared.outgoing.as_mut().filter(|outgoing| outgoing.min_version < below) {
            (outgoing.min_version, outgoing.sweep_below) = (below, Some(below));
        }
        self.put_prepared(prepared)
    }

    /// Ends the claim that a table which is no longer captured has on its target.
    pub fn retire(&mut self, origin: &Origin) -> Result<(), Problem> {
        let Some(prepared) = self.state.prepared.get(origin).cloned() else { return Ok(()) };
        self.recopy_if_source_returns(origin)?;
        self.put_prepared(Prepared { retired: true, ..prepared })
    }

    pub fn put_routed(&mut self, routed: RoutedTarget) -> Result<(), Problem> {
        if !self.state.routed_of(&routed.origin).contains(&routed) {
            let skips =
                if routed.presence == Presence::Removed { Vec::new() } else { self.context.skipped(&routed)? };
            self.write(&[vec![StateUpdate::put(&routed)], removals(&skips)].concat())?;
            self.state.set_routed(routed);
        }
        Ok(())
    }

    pub fn forget_routed(&mut self, origin: &Origin) -> Result<(), Problem> {
        let mut updates = Vec::new();
        for routed in self.state.routed.remove(origin).unwrap_or_default() {
            updates.extend([removals(&self.context.skipped(&routed)?), removals(&[routed])].concat());
        }
        self.write(&updates)
    }

    /// Gives whether no such copy was pending yet.
    pub fn recopy(&mut self, origin: &Origin, reason: Reason, above_version: u64) -> Result<bool, Problem> {
        self.ensure_recopy(PendingRecopy { above_version, ..PendingRecopy::due(self.context.name(), origin, reason) })
    }

    /// Likewise.
    pub fn ensure_recopy(&mut self, new: PendingRecopy) -> Result<bool, Problem> {
        let covers = |old: &PendingRecopy| old.phase != Phase::Requested && old.above_version >= new.above_version;
        if self.state.recopies_of(&new.origin).iter().any(covers) {
            return Ok(false);
        }
        self.add_recopy(new).map(|()| true)
    }

    /// A table that is captured again gets a copy. One whose source comes back would only go on where it stopped.
    pub fn recopy_if_source_returns(&mut self, origin: &Origin) -> Result<(), Problem> {
        if self.context.state.get::<RemovedSource>(&origin.source)?.is_none() || self.state.is_stopped(origin) {
            return Ok(());
        }
        let problem = Problem::new(Reason::SourceReturned, "its source was removed for a while");
        self.add_recopy(PendingRecopy::stopped(self.context.name(), origin, 0, problem))
    }

    pub fn stop(&mut self, origin: &Origin, from_epoch: u64, problem: Problem) -> Result<(), Problem> {
        self.context.status.warn(Reason::TableStopped, format!("table {origin} is stopped: {problem}"));
        self.add_recopy(PendingRecopy::stopped(self.context.name(), origin, from_epoch, problem))
    }

    fn add_recopy(&mut self, recopy: PendingRecopy) -> Result<(), Problem> {
        self.write(&[StateUpdate::put(&recopy)])?;
        self.state.recopies.entry(recopy.origin.clone()).or_default().push(recopy);
        Ok(())
    }

    /// Puts `new` in the place of the entries that this pass knows for the origin.
    pub fn replace_recopies(&mut self, origin: &Origin, new: Option<PendingRecopy>) -> Result<(), Problem> {
        let mut replaced = self.state.recopies_of(origin).to_vec();
        replaced.retain(|old| new.as_ref().is_none_or(|new| new.id != old.id));
        self.write(&[Vec::from_iter(new.iter().map(StateUpdate::put)), removals(&replaced)].concat())?;
        self.state.recopies.insert(origin.clone(), Vec::from_iter(new));
        Ok(())
    }
}
