//! Tells the sink when a table's targets hold a whole copy, so that it can restore settings and swap in a rebuild.

use syncline_crds::report::{PendingApproval, Problem};

use super::{Steward, approval};
use crate::sink::{Failure, Finish};

impl Steward {
    pub(super) async fn finish_targets(&mut self) -> Result<(), Problem> {
        let link = self.link.clone();
        for origin in self.unfinished.clone() {
            let epoch = self
                .known
                .current_epoch(&origin)
                .filter(|epoch| self.known.holder(epoch).is_some_and(|it| it.epoch == epoch.number));
            let Some(epoch) = epoch.filter(|epoch| !self.known.is_filling(epoch)).cloned() else { continue };
            let id = approval::id("swap", link.name(), &epoch.target);
            let earlier = self.swaps.remove(&origin);
            for target in self.targets(&epoch) {
                match link.sink.finish(&target, self.is_approved(&id)).await {
                    // The next look at the target finds that.
                    Ok(Finish::Done) | Err(Failure::Missing) => {}
                    Ok(Finish::Swapped(message)) => link.status.inform("TargetSwapped", message),
                    Ok(Finish::NeedsApproval(message)) => {
                        if self
                            .swaps
                            .insert(origin.clone(), PendingApproval { id: id.clone(), message: message.clone() })
                            .is_none()
                            && earlier.is_none()
                        {
                            link.status.warn("ApprovalNeeded", format!("add {id} to spec.approvals to {message}"));
                        }
                    }
                    Err(failure) => return Err(failure.into_problem()),
                }
            }
            self.unfinished.remove(&origin);
        }
        Ok(())
    }
}
