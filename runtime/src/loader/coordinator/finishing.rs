//! Tells the sink when a table's targets hold a whole copy, so that it can restore settings and swap in a rebuild.

use std::collections::{BTreeMap, BTreeSet};

use syncline_crds::report::{PendingApproval, Problem, Reason};

use super::{pass::Pass, state::SinkState};
use crate::{
    model::Origin,
    sink::{Failure, Progress, SinkEpoch, Target, TargetChange},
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
        let (state, mut filling) = (&pass.state, BTreeSet::new());
        for origin in self.unfinished.clone() {
            let Some(epoch) = state.settled_epoch(&origin).filter(|_| self.unfinished.contains(&origin)) else {
                continue;
            };
            // A merged target is looked at once, and not once for each of its tables.
            if (epoch.merged && filling.contains(&epoch.target)) || state.is_filling(epoch) {
                filling.insert(&epoch.target);
                continue;
            }
            // One approval covers a merged target's indices, whichever of its tables they have rows of.
            let writers = state.writers_of(&epoch.target).filter(|writer| epoch.is_routed() || writer.origin == origin);
            let targets = writers.flat_map(|writer| state.targets(writer)).map(|target| (target.name.clone(), target));
            self.finish_together(pass, epoch, targets.collect())?;
            state.writers_of(&epoch.target).for_each(|writer| _ = self.unfinished.remove(&writer.origin));
        }
        Ok(())
    }

    fn finish_together(
        &mut self,
        pass: &Pass,
        epoch: &SinkEpoch,
        targets: BTreeMap<String, Target>,
    ) -> Result<(), Problem> {
        let (mut doomed, mut waiting) = (Vec::new(), Vec::new());
        for target in targets.into_values() {
            if let Some(index) = finish(pass, &target, false)? {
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
            return waiting.iter().try_for_each(|target| finish(pass, target, true).map(drop));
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
        Ok(())
    }
}

/// Gives the index that would have to be deleted first.
fn finish(pass: &Pass, target: &Target, is_approved: bool) -> Result<Option<String>, Problem> {
    match pass.apply(target, TargetChange::Finish { is_approved }) {
        // The next look at the target finds that.
        Ok(Progress::Done | Progress::Pending | Progress::NeedsCopy) | Err(Failure::Missing) => {}
        Ok(Progress::Swapped(message)) => pass.context.status.inform(Reason::TargetSwapped, message),
        Ok(Progress::NeedsApproval(index)) => return Ok(Some(index)),
        Err(failure) => return Err(failure.into_problem()),
    }
    Ok(None)
}
