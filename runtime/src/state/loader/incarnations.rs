//! The servers that a sink's rows were written to, so that a loader which starts can tell that one has gone.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::state::Entry;

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Incarnations {
    pub sink: String,
    /// Only the store gives them a meaning.
    pub ids: BTreeSet<String>,
}

impl Entry for Incarnations {
    const KIND: &'static str = "incarnations";

    fn id(&self) -> String {
        self.sink.clone()
    }
}
