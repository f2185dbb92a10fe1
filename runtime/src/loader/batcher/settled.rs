//! What the batcher has learnt, for the worker to record.

use std::collections::BTreeMap;

use bytes::Bytes;
use syncline_crds::report::Problem;

use crate::{
    loader::{
        batch::{Batch, Lineage, Slot},
        refusal::BadRow,
    },
    model::Origin,
    sink::Failure,
    state::{Concern, Noted},
};

/// What follows from a sink's answer, or from giving up partitions. It must be recorded before the next commit.
#[derive(Default)]
pub struct Settled {
    pub acknowledged: u64,
    pub committed_ms: Vec<u64>,
    /// Tables to stop. Their rows have been dropped.
    pub refused: BTreeMap<Origin, Problem>,
    /// Rows that the sink has refused, each by itself.
    pub bad_rows: BTreeMap<Origin, Vec<BadRow>>,
    /// The highest version that another writer was found to have left. Those rows have been dropped.
    pub versions_ahead: BTreeMap<Origin, u64>,
    /// Keys that may have reached the sink after their partition's next owner wrote newer changes.
    pub doubtful: BTreeMap<Origin, Vec<String>>,
    /// Rows that the sink has removed, and for which more remains to be done, by their table and epoch.
    pub removed: BTreeMap<(Origin, u64, Concern), Vec<Noted>>,
    /// Rows whose routed target was not there. They have been dropped, and must be read again.
    pub unplaced: Vec<Lineage>,
    /// Why a table's outgoing target has gone without rows.
    pub outdated: BTreeMap<Origin, String>,
}

impl Settled {
    /// A record counts once, though a rebuild has it written twice.
    #[inline]
    pub(super) fn acknowledge(&mut self, Slot { from, records, .. }: &Slot) {
        if !from.target.is_outgoing {
            self.acknowledged += records;
            self.committed_ms.extend(from.committed_ms);
        }
    }

    /// Routed targets are commonly removed by age.
    pub(super) fn note_outdated(&mut self, Slot { from, .. }: &Slot, failure: Failure) {
        if failure != Failure::Missing || from.target.routed.is_none() {
            self.outdated.entry(from.target.origin.clone()).or_insert_with(|| failure.into_problem().message);
        }
    }

    pub(super) fn refuse(&mut self, batch: &Batch<Bytes>, slot: &Slot, cause: Problem) {
        let (key, row, from) = (String::from_utf8_lossy(batch.key(slot)).into(), batch.row(slot).into(), &slot.from);
        let &Lineage { version, is_delete, partition, own_offset: offset, .. } = from;
        let row = BadRow { key, row, version, is_delete, partition, offset, cause };
        self.bad_rows.entry(from.target.origin.clone()).or_default().push(row);
    }

    pub(super) fn doubt(&mut self, batch: &Batch<Bytes>, slot: &Slot) {
        let key = String::from_utf8_lossy(batch.key(slot)).into_owned();
        self.doubtful.entry(slot.from.target.origin.clone()).or_default().push(key);
    }

    pub(super) fn note_removal(&mut self, batch: &Batch<Bytes>, slot: &Slot, concern: Concern) {
        let (key, target) = (String::from_utf8_lossy(batch.key(slot)).into_owned(), &slot.from.target);
        let rows = self.removed.entry((target.origin.clone(), target.epoch, concern)).or_default();
        rows.push(Noted { key, version: slot.from.version, gone: false });
    }
}
