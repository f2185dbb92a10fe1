//! Gathers a sink's rows that must be looked up in the source, for a table in which each look is a scan.

use std::hash::{DefaultHasher, Hash, Hasher};

use super::{replica::SinkRow, source::Key};

/// They take up 8 bytes each. Rows beyond them are looked up like any other.
const MAX_KNOWN: usize = 8 << 20;
const MAX_WAITING_BYTES: usize = 32 << 20;
const VALUE_OVERHEAD: usize = 32;

#[derive(Default)]
pub struct PossibleStrangers {
    is_gathering: bool,
    /// Digests of the rows that were found just where the source's belong.
    known: Vec<u64>,
    is_sorted: bool,
    waiting: Vec<(Key, SinkRow)>,
    waiting_bytes: usize,
}

impl PossibleStrangers {
    /// Unless `is_gathering`, each row is due at once.
    pub fn new(is_gathering: bool) -> Self {
        Self { is_gathering, ..Self::default() }
    }

    pub fn know(&mut self, key: &Key, row: &SinkRow) {
        if self.is_gathering && self.known.len() < MAX_KNOWN {
            self.known.push(digest(key, row));
            self.is_sorted = false;
        }
    }

    pub fn add(&mut self, key: Key, row: SinkRow) {
        if !std::mem::replace(&mut self.is_sorted, true) {
            self.known.sort_unstable();
        }
        if self.known.binary_search(&digest(&key, &row)).is_err() {
            let sizes = row.1.values.iter().map(|value| value.as_ref().map_or(0, String::len) + VALUE_OVERHEAD);
            self.waiting_bytes += key.len() + sizes.sum::<usize>();
            self.waiting.push((key, row));
        }
    }

    /// Those to look up now.
    pub fn take_due(&mut self, is_last: bool) -> Vec<(Key, SinkRow)> {
        if self.is_gathering && !is_last && self.waiting_bytes < MAX_WAITING_BYTES {
            return Vec::new();
        }
        self.waiting_bytes = 0;
        std::mem::take(&mut self.waiting)
    }
}

fn digest(key: &Key, SinkRow(target, stored): &SinkRow) -> u64 {
    let mut hasher = DefaultHasher::new();
    (key, target, &stored.id, &stored.routing, stored.version).hash(&mut hasher);
    hasher.finish()
}
