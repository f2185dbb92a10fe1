//! Keeps the targets that users search current while a new revision is filled, until the swap.
//!
//! They get every record that the new revision gets, copies included, so the same sweeps are right for them. Nothing that
//! goes wrong there stops the rebuild, which may be the very cure. It is reported, and they are then no longer swept.

use std::collections::BTreeMap;

use syncline_crds::report::{PendingApproval, Problem, Reason};

use super::{
    pass::{Pass, removals},
    state::SinkState,
    sweeps::{Clearing, concern},
};
use crate::{
    model::Origin,
    sink::{Failure, Mapper, Progress, SinkEpoch, Target, TargetChange, TargetStatus},
    state::{Action, Outdated, Outgoing, Prepared, StateUpdate},
};

/// Whether the epoch's targets are to take over the names that users know the outgoing ones by.
fn is_rebuild(state: &SinkState, epoch: &SinkEpoch, outgoing: &Outgoing) -> bool {
    epoch.layout.revision.is_some_and(|revision| outgoing.layout.revision != Some(revision))
        && epoch.layout.to == outgoing.layout.to
        && epoch.in_outgoing(&state.spec, outgoing).is_some()
}

/// To be called before the table's routed targets are forgotten. A rebuild that never took over has no users.
pub fn note_outgoing(pass: &mut Pass, new: &SinkEpoch) -> Result<(), Problem> {
    let Some(old) = pass.state.prepared_epoch(&new.origin) else { return Ok(()) };
    let prepared = pass.state.prepared[&new.origin].clone();
    let outgoing = Outgoing {
        target: old.target.clone(),
        layout: old.layout.clone(),
        routed_targets: pass.state.leftover(&prepared, 0).routed_targets,
        info: prepared.info.clone(),
        min_version: prepared.min_version,
        sweep_below: None,
        is_given_up: false,
    };
    if prepared.outgoing.is_some() || !is_rebuild(&pass.state, new, &outgoing) {
        return Ok(());
    }
    pass.put_prepared(Prepared { outgoing: Some(outgoing.into()), ..prepared })
}

/// Fits the table's outgoing targets, if it is to keep any, and puts them in its next entry. False while the sink is still
/// at it.
pub fn extend_outgoing(pass: &Pass, epoch: &SinkEpoch, next: &mut Prepared) -> Result<bool, Problem> {
    let Some(fitted) = pass.state.prepared_epoch(&epoch.origin) else { return Ok(true) };
    let outgoing = pass.state.prepared[&epoch.origin].outgoing.clone();
    let Some(mut outgoing) = outgoing.filter(|outgoing| is_rebuild(&pass.state, epoch, outgoing)) else {
        return Ok(true);
    };
    match (!outgoing.is_given_up).then(|| extend(pass, fitted, epoch, &mut outgoing)) {
        None | Some(Ok(true)) => {}
        Some(Ok(false)) => return Ok(false),
        Some(Err(failure)) => give_up(pass, next, &mut outgoing, failure)?,
    }
    next.outgoing = Some(outgoing);
    Ok(true)
}

fn extend(pass: &Pass, fitted: &SinkEpoch, epoch: &SinkEpoch, outgoing: &mut Outgoing) -> Result<bool, Failure> {
    let (SinkState { spec, can, .. }, refused) = (&pass.state, |cause: &str| Failure::Refused(cause.into()));
    let epochs = fitted.in_outgoing(spec, outgoing).zip(epoch.in_outgoing(spec, outgoing));
    let (old, new) =
        epochs.filter(|(old, new)| old.places_rows_like(new)).ok_or_else(|| refused("its key has changed"))?;
    Mapper::new(can, &new, &outgoing.info, None).map_err(Failure::Refused)?;
    for (before, target) in
        Target::of_outgoing(can, outgoing, &old).iter().zip(Target::of_outgoing(can, outgoing, &new))
    {
        // After a swap that was not recorded, the old name may stand for the new index, which must not be prepared twice.
        match pass.inspect(before)? {
            TargetStatus::Ready => {}
            TargetStatus::Missing if new.is_routed() => {
                outgoing.routed_targets.retain(|name| *name != target.name);
                continue;
            }
            _ => return Err(refused("it has been removed or altered")),
        }
        if old.number != new.number {
            if pass.inspect(&target)? == TargetStatus::Behind
                && pass.apply(&target, TargetChange::Prepare)? == Progress::Pending
            {
                return Ok(false);
            }
            outgoing.info = pass.read(pass.context.sink.targets.info(&target))?;
        }
    }
    Ok(true)
}

/// Unless it is worth trying again. The caller records the table's entry.
fn give_up(pass: &Pass, table: &Prepared, outgoing: &mut Outgoing, failure: Failure) -> Result<(), Problem> {
    if let Failure::Unavailable(problem) = failure {
        return Err(problem);
    }
    let outdated = Outdated::new(table, outgoing, failure.into_problem().message);
    pass.write(&[StateUpdate::put(&outdated)])?;
    pass.context.status.warn(Reason::OldIndexOutdated, outdated.problem().message);
    outgoing.is_given_up = true;
    Ok(())
}

/// A routed target that the old revision never had, such as a new month's, has no swap to wait for.
pub fn publish_if_first(pass: &Pass, target: &Target) -> Result<(), Failure> {
    let Some((outgoing, old)) = pass.state.outgoing(&target.epoch) else { return Ok(()) };
    let former = Target::new(&pass.state.can, &old).named(&target.name_in_revision(old.layout.revision));
    let is_missing = || match pass.inspect(&former) {
        Err(failure @ Failure::Unavailable(_)) => Err(failure),
        status => Ok(status == Ok(TargetStatus::Missing)),
    };
    if !outgoing.routed_targets.contains(&former.name) && is_missing()? {
        pass.apply(target, TargetChange::Finish { is_approved: false })?;
    }
    Ok(())
}

/// The sweeps of outgoing targets. Each follows the new revision's, and holds up no swap.
#[derive(Default)]
pub struct OutgoingSweeps(BTreeMap<(Origin, u64), OutgoingSweep>);

#[derive(Default)]
struct OutgoingSweep {
    clearing: Clearing,
    approval: Option<PendingApproval>,
}

impl OutgoingSweeps {
    pub fn approvals(&self) -> impl Iterator<Item = &PendingApproval> {
        self.0.values().filter_map(|sweep| sweep.approval.as_ref())
    }

    pub fn run(&mut self, pass: &mut Pass) -> Result<(), Problem> {
        let (mut begun, mut outdated) = (std::mem::take(&mut self.0), pass.context.entries::<Outdated>()?);
        let has_ended =
            |entry: &mut Outdated| pass.state.prepared.get(&entry.origin).is_none_or(|table| !entry.holds_for(table));
        pass.write(&removals(&Vec::from_iter(outdated.extract_if(.., has_ended))))?;
        for (origin, below) in due_sweeps(&pass.state) {
            // The rows that they have refused would go too.
            if outdated.iter().any(|entry| entry.origin == origin) {
                continue;
            }
            let mut sweep = begun.remove(&(origin.clone(), below)).unwrap_or_default();
            let (outcome, mut table) = (sweep.resume(pass, &origin, below), pass.state.prepared[&origin].clone());
            let Some(mut outgoing) = table.outgoing.take().filter(|_| outcome != Ok(false)) else {
                self.0.insert((origin, below), sweep);
                continue;
            };
            outcome.map(drop).or_else(|failure| give_up(pass, &table, &mut outgoing, failure))?;
            outgoing.sweep_below = None;
            pass.put_prepared(Prepared { outgoing: Some(outgoing), ..table })?;
        }
        Ok(())
    }
}

/// Not while the new revision's is open, since the swap that often follows makes it needless.
fn due_sweeps(state: &SinkState) -> Vec<(Origin, u64)> {
    let due = |table: &Prepared| {
        let below = table.outgoing.as_ref().filter(|_| !table.retired)?.sweep_below?;
        let mut actions = state.barriers_of(Some(&table.origin)).map(|barrier| &barrier.action);
        let is_open = actions.any(|action| matches!(action, Action::Sweep { older_than, .. } if *older_than == below));
        (!is_open).then(|| (table.origin.clone(), below))
    };
    state.prepared.values().filter_map(due).collect()
}

impl OutgoingSweep {
    /// True once it is done.
    fn resume(&mut self, pass: &Pass, origin: &Origin, below: u64) -> Result<bool, Failure> {
        let targets = pass.state.prepared_epoch(origin).map(|epoch| pass.state.outgoing_targets(epoch));
        let targets = targets.unwrap_or_default();
        if !self.clearing.count(pass, &targets, below)? {
            return Ok(false);
        }
        let (id, counts) = (pass.approval_id("sweep", &(origin, below, "outgoing")), self.clearing.counts());
        match concern(counts.total(), pass.state.max_unapproved_rows).filter(|_| !pass.state.is_approved(&id)) {
            Some(concern) => {
                let removal = || format!("remove {counts}, which is being rebuilt, that table {origin} does not have");
                self.approval.get_or_insert_with(|| pass.ask(id, format!("{}: {concern}", removal())));
                Ok(false)
            }
            None => Ok(counts.total().rows == 0 || self.clearing.remove(pass, &targets, below)?),
        }
    }
}
