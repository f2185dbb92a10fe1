//! What is special about a captured table whose rows no unique index tells apart.

use std::{sync::Arc, time::Duration};

use syncline_crds::report::Reason;

use super::CapturedTable;
use crate::{host, model::Definition, record::Identity, state::Lane};

/// So that MySQL spends a tenth of the time on a table's scans.
const RESTS_PER_SCAN: u32 = 9;
const LEAST_REST: Duration = Duration::from_millis(100);

pub fn rest_after_scan(took: Duration) -> Duration {
    (took * RESTS_PER_SCAN).max(LEAST_REST)
}

/// Why the rows of a table without a key have other hashes under `next`, where no new column's value is the cause.
pub(super) fn lost_column(old: Option<&Definition>, next: &Definition) -> Option<String> {
    let mut columns = old.filter(|old| old.is_keyless())?.schema.columns.iter();
    let lost = columns.find(|column| next.schema.position(&column.name).is_none())?;
    Some(format!("column {} is gone, and was part of each row's identity", lost.name))
}

impl CapturedTable {
    /// If it has no key.
    pub fn identity(&self) -> Option<&Arc<Identity>> {
        self.transform.as_ref()?.identity.as_ref()
    }

    pub fn is_unindexed(&self) -> bool {
        self.definition().is_some_and(Definition::is_unindexed)
    }

    /// Has a row counted again. A backlog that is full is given up for a copy, and so is the count that relies on it.
    pub fn list_row_change(&mut self, change: &str) {
        if !self.backlog.add(&Lane::Counted, change, host::now_micros()) {
            self.backlog.clear();
            self.window.abandon_recount();
            self.ensure_copy(Reason::TooManyChanges, "it has no key, and more rows have changed than can be listed");
        }
    }
}
