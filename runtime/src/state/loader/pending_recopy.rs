//! Changes that a sink has gone without, and that a copy must make up for.

use serde::{Deserialize, Serialize};
use syncline_crds::report::{Problem, Reason};

use super::Prepared;
use crate::{host, model::Origin, state::Entry};

/// The sink lacks changes to a table, and needs a re-copy. The entry stays until that copy has ended.
///
/// Any loader may write a new one, and only the coordinator changes one, so no write undoes another. While one exists, the
/// only sweep of the table that runs is one whose copy began after the last record that was skipped.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PendingRecopy {
    pub sink: String,
    pub origin: Origin,
    pub id: String,
    pub reason: Reason,
    /// Why the table was stopped, or how the store lost its rows.
    pub problem: Option<Problem>,
    /// The copy must begin above this.
    pub above_version: u64,
    pub phase: Phase,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Phase {
    /// Every loader skips the table's records from this epoch on.
    Stopped {
        from_epoch: u64,
    },
    /// Every loader writes them, and the coordinator has yet to ask for the copy.
    Due,
    Requested,
}

impl PendingRecopy {
    pub fn due(sink: &str, origin: &Origin, reason: Reason) -> Self {
        Self {
            sink: sink.to_owned(),
            origin: origin.clone(),
            id: host::uuid().to_string(),
            reason,
            problem: None,
            above_version: 0,
            phase: Phase::Due,
        }
    }

    /// For rows that the store has lost. The report shows the problem until they are back.
    pub fn after(sink: &str, origin: &Origin, loss: &Problem) -> Self {
        Self { problem: Some(loss.clone()), ..Self::due(sink, origin, loss.reason.clone()) }
    }

    pub fn stopped(sink: &str, origin: &Origin, from_epoch: u64, problem: Problem) -> Self {
        Self { phase: Phase::Stopped { from_epoch }, ..Self::after(sink, origin, &problem) }
    }

    pub fn is_for_lost_writes(&self) -> bool {
        self.problem.as_ref().is_some_and(|problem| problem.reason == Reason::WritesLost)
    }

    pub fn is_stopped(&self) -> bool {
        matches!(self.phase, Phase::Stopped { .. })
    }

    pub fn skips(&self, epoch: u64) -> bool {
        matches!(self.phase, Phase::Stopped { from_epoch } if from_epoch <= epoch)
    }

    /// Whether the copy that began at this version has all that the sink lacked.
    pub fn is_covered_by(&self, copy_start: u64) -> bool {
        self.phase == Phase::Requested && self.above_version < copy_start
    }

    /// For the report. A table is not taken for mended before its copy has gone through.
    pub fn table_problem(&self) -> Option<Problem> {
        let Problem { reason, message, stalled } = self.problem.clone()?;
        let state = match reason {
            _ if self.is_stopped() => "is stopped",
            Reason::WritesLost | Reason::TargetMissing | Reason::TargetAltered => "is being copied again",
            _ => "is being copied again, after it was stopped",
        };
        let message = format!("table {} {state}: {message}", self.origin);
        Some(Problem { reason, message, stalled: stalled && self.is_stopped() })
    }
}

impl Entry for PendingRecopy {
    const KIND: &'static str = "owed";

    fn id(&self) -> String {
        format!("{}/{}", Prepared::id_of(&self.sink, &self.origin), self.id)
    }
}
