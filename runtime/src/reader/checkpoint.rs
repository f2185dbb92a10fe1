//! All that a reader needs in order to go on. It commits in one Kafka transaction with the rows that it covers.
//!
//! The parts that change at different rates are separate entries, so that a commit writes only what changed.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use syncline_crds::Layout;

use super::copy::Work;
use crate::{
    log::state::{Entry, Place},
    schema::{Origin, Schema},
    source::{binlog::Undecided, definition::Definition, gtid::GtidSet, position::Position},
    transform::Shape,
};

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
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
    pub place: Place,
    pub rows: Vec<u64>,
    pub existing_rows_skipped: bool,
    /// The ids in `spec.recopy` that have been taken on.
    pub recopies: BTreeSet<String>,
    /// The lookups whose dimension's changes are announced, from the position on.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub watched: BTreeSet<String>,
}

impl Checkpoint {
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

/// A MySQL transaction of which Kafka has a part.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Unfinished {
    /// Its GTID, or else its file position.
    pub transaction: String,
    /// Rows done, by table: a replica may cut them into other events, and a manifest may capture other tables.
    pub rows: BTreeMap<String, u64>,
}

/// What is known about a captured table at the checkpoint's position.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TableState {
    pub origin: Origin,
    pub target: String,
    pub merged: bool,
    /// The manifest's choice of key columns.
    pub chosen_key: Vec<String>,
    /// The last definition that was in force, with the number of its epoch.
    pub defined: Option<(u64, Definition)>,
    /// That definition came from the catalog, and is in force still.
    pub is_settled: bool,
    /// Columns that a target may still have, with values that are no longer the source's. In lower case.
    pub dropped_columns: BTreeSet<String>,
    /// What the epoch's transform makes of that definition, and its layouts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shape: Option<Shape>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub layouts: BTreeMap<String, Layout>,
}

impl TableState {
    /// That of the table's records.
    pub fn published_schema(&self) -> Option<&Schema> {
        let (_, definition) = self.defined.as_ref()?;
        Some(self.shape.as_ref().map_or(&definition.schema, |shape| &shape.schema))
    }
}

impl Entry for TableState {
    const KIND: &'static str = "table";

    fn id(&self) -> String {
        self.origin.to_string()
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct TableWork {
    pub origin: Origin,
    pub work: Work,
}

impl Entry for TableWork {
    const KIND: &'static str = "work";

    fn id(&self) -> String {
        self.origin.to_string()
    }
}
