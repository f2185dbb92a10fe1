//! All that a reader needs in order to go on. It commits in one Kafka transaction with the rows that it covers.
//!
//! The parts that change at different rates are separate entries, so that a commit writes only what changed.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::published::Offsets;
use crate::{
    model::{BinlogHistory, Defaults, GtidSet, Position, Undecided},
    state::Entry,
};

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Checkpoint {
    pub source: String,
    /// The end of the last whole transaction.
    pub position: Position,
    pub unfinished: Option<Unfinished>,
    /// Prepared XA transactions, by xid.
    pub undecided: BTreeMap<String, Undecided>,
    /// No record has a higher one.
    pub version: u64,
    /// The count that keys are hashed over.
    pub partitions: u32,
    /// By partition, the offset of this source's last record plus one, and how many it has written.
    pub place: Offsets,
    pub rows: Vec<u64>,
    /// For the sinks that its last records are not for, where those that are end at the latest.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub sink_ends: BTreeMap<String, Vec<i64>>,
    pub existing_rows_skipped: bool,
    /// The ids in `spec.recopy` that have been taken on.
    pub recopies: BTreeSet<String>,
    /// The lookups whose table's changes are announced, from the position on.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub watched: BTreeSet<String>,
    /// How to know the server whose binlog the position is in.
    #[serde(default, skip_serializing_if = "BinlogHistory::is_empty")]
    pub history: BinlogHistory,
    /// The databases whose changes the server leaves out of its binlog. They are copied once it logs them again.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub unlogged: BTreeSet<String>,
    /// Those under which virtual columns have been read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub defaults: Option<Defaults>,
}

impl Checkpoint {
    /// No record that the checkpoint covers, and that the sink needs, lies at or after this offset.
    pub fn end_for(&self, sink: &str, partition: usize) -> i64 {
        self.sink_ends.get(sink).and_then(|ends| ends.get(partition).copied()).unwrap_or(self.place.offset(partition))
    }

    /// Every transaction of which Kafka has a row. `None` without GTIDs.
    pub fn published_gtids(&self) -> Option<GtidSet> {
        let mut published = self.position.gtids.clone()?;
        if let Some(unfinished) = &self.unfinished {
            published.extend(&unfinished.transaction.parse().ok()?);
        }
        Some(published)
    }
}

impl Entry for Checkpoint {
    const KIND: &'static str = "checkpoint";

    fn id(&self) -> String {
        self.source.clone()
    }
}

/// Without transactions, records are visible before a checkpoint covers them. None has a higher version than this.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct VersionCeiling {
    pub source: String,
    pub version: u64,
}

impl Entry for VersionCeiling {
    const KIND: &'static str = "version-ceiling";

    fn id(&self) -> String {
        self.source.clone()
    }
}

/// A MySQL transaction of which Kafka has a part.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Unfinished {
    /// Its GTID, or else its file position.
    pub transaction: String,
    /// Rows done, by table: a replica may cut them into other events, and a manifest may capture other tables.
    pub rows: BTreeMap<String, u64>,
}
