//! How the reader that follows a lookup table tells those whose rows use it.

use serde::{Deserialize, Serialize};
use syncline_crds::{Lookup, Table};

use crate::{model::GtidSet, state::Entry};

/// Rows of a lookup table have changed. The reader that it is for removes it when it takes the work on.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct LookupChange {
    pub reader: String,
    pub source: String,
    pub id: u64,
    /// As [`watch_id`] gives it.
    pub watch: String,
    /// The rows' keys, as records would have them. `None` for all.
    pub keys: Option<Vec<String>>,
    /// The transactions that made the changes are among these.
    pub passed: Option<GtidSet>,
}

impl Entry for LookupChange {
    const KIND: &'static str = "dimension";

    fn id(&self) -> String {
        format!("{}/{}/{}", self.reader, self.source, self.id)
    }
}

/// The lookups that go through a cache, whose changes are announced. A document's others are read along with it.
pub fn cached_lookups(entry: &Table) -> impl Iterator<Item = &Lookup> {
    let is_document = entry.is_document();
    entry.lookups.iter().filter(move |lookup| !is_document || lookup.source.is_some())
}

/// The same for two lookups that the same changes concern.
pub fn watch_id(lookup: &Lookup) -> String {
    let (key, taken): (Vec<_>, Vec<_>) = (lookup.r#match.values().collect(), lookup.columns.keys().collect());
    serde_json::json!([lookup.from, key, taken, lookup.source.is_some()]).to_string()
}
