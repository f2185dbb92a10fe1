//! Tells the sink when a table's targets hold a whole copy, so that it can restore settings and swap in a rebuild.

use std::collections::{BTreeMap, BTreeSet};

use syncline_crds::report::{PendingApproval, Problem, Reason};

use super::{pass::Pass, state::SinkState};
use crate::{
    model::Origin,
    sink::{Failure, Progress, SinkEpoch, Target, TargetChange},
    state::Prepared,
};

#[derive(Default)]
pub struct Finishing {
    /// The tables whose targets are to be finished, once they hold a whole copy.
    unfinished: BTreeSet<Origin>,
    /// By target, as the manifest gives it.
    swaps: BTreeMap<String, PendingApproval>,
}

impl Finishing {
    pub fn approvals(&mut self, state: &SinkState) -> impl Iterator<Item = &PendingApproval> + use<'_> {
        self.swaps.retain(|target, _| state.writers_of(target).next().is_some());
        self.swaps.values()
    }

    pub fn run(&mut self, pass: &mut Pass) -> Result<(), Problem> {
        self.unfinished.extend(pass.to_finish.drain(..));
        let mut filling = BTreeSet::new();
        for origin in self.unfinished.clone() {
            let state = &pass.state;
            let Some(epoch) = state.settled_epoch(&origin).filter(|_| self.unfinished.contains(&origin)) else {
                continue;
            };
            // A merged target is looked at once, and not once for each of its tables.
            if (epoch.merged && filling.contains(&epoch.target)) || state.is_filling(epoch) {
                filling.insert(epoch.target.clone());
                continue;
            }
            // One approval covers a merged target's indices, whichever of its tables they have rows of.
            let writers = state.writers_of(&epoch.target).filter(|writer| epoch.is_routed() || writer.origin == origin);
            let targets = writers.flat_map(|writer| state.targets(writer)).map(|target| (target.name.clone(), target));
            let is_in_use = self.finish_together(pass, epoch, targets.collect())?;
            state.writers_of(&epoch.target).for_each(|writer| _ = self.unfinished.remove(&writer.origin));
            let rebuilt = state.users_of(&epoch.target).filter(|table| is_in_use && table.outgoing.is_some());
            for table in Vec::from_iter(rebuilt.cloned()) {
                pass.put_prepared(Prepared { outgoing: None, ..table })?;
            }
        }
        Ok(())
    }

    /// Gives whether readers now see all of these targets.
    fn finish_together(
        &mut self,
        pass: &Pass,
        epoch: &SinkEpoch,
        targets: BTreeMap<String, Target>,
    ) -> Result<bool, Problem> {
        let (mut doomed, mut waiting, mut are_there) = (Vec::new(), Vec::new(), true);
        for target in targets.into_values() {
            let progress = finish(pass, &target, false)?;
            are_there &= progress.is_some();
            if let Some(Progress::NeedsApproval(index)) = progress {
                doomed.push(index);
                waiting.push(target);
            }
        }
        // A routed table's id stands for just these indices, and not for any that come to need it later.
        let id = match epoch.is_routed() {
            true => pass.approval_id("swap", &(&epoch.target, &doomed)),
            false => pass.approval_id("swap", &epoch.target),
        };
        let earlier = self.swaps.remove(&epoch.target).filter(|swap| swap.id == id);
        if doomed.is_empty() || pass.state.is_approved(&id) {
            return waiting.iter().try_fold(are_there, |all, target| Ok(finish(pass, target, true)?.is_some() && all));
        }
        let message = match &doomed[..] {
            [index] => format!("delete index {index}, so that its name can become an alias of {}", waiting[0].name),
            all => format!(
                "delete {} indices, so that each name can become an alias of its rebuild: {}",
                all.len(),
                all.join(", ")
            ),
        };
        self.swaps.insert(epoch.target.clone(), earlier.unwrap_or_else(|| pass.ask(id, message)));
        Ok(false)
    }
}

/// `None` if the target has gone, which the next look at it finds.
fn finish(pass: &Pass, target: &Target, is_approved: bool) -> Result<Option<Progress>, Problem> {
    let progress = match pass.apply(target, TargetChange::Finish { is_approved }) {
        Err(Failure::Missing) => return Ok(None),
        outcome => outcome.map_err(Failure::into_problem)?,
    };
    if let Progress::Swapped(message) = &progress {
        pass.context.status.inform(Reason::TargetSwapped, message.clone());
    }
    Ok(Some(progress))
}
