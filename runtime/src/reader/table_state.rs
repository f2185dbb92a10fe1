//! The parts of the checkpoint that each concern one table.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use syncline_crds::Layout;

use super::copy::Work;
use crate::{
    log::state::Entry,
    schema::{Origin, Schema},
    source::definition::Definition,
    transform::Shape,
};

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
