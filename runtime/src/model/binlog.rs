//! What a checkpoint remembers of the binlog beside its position.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{gtid::Gtid, position::FilePosition};

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct BinlogHistory {
    /// The last transaction of which Kafka has anything. Absent while none is known.
    pub last: Option<Landmark>,
    /// The start of the binlog file last read, and when that was begun.
    pub file: Option<(FilePosition, u32)>,
    /// The UUIDs of servers that were found to have another history. Only proof clears one, since a restored server
    /// comes to look right by itself as it writes and purges.
    pub refused: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Landmark {
    pub gtid: Option<Gtid>,
    /// On the server where it was last seen.
    pub start: FilePosition,
    /// When it was committed on the server where it began or, if the binlog lacks that, when its first statement ran
    /// there. 0 if neither is known.
    pub original_micros: u64,
}

impl Landmark {
    /// For two with the same GTID or place: whether their times show them to be different transactions.
    pub fn differs_from(&self, other: &Self) -> bool {
        self.original_micros != other.original_micros && self.original_micros.min(other.original_micros) > 0
    }
}

impl BinlogHistory {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn note_file(&mut self, at: &FilePosition, created: u32) {
        if self.file.as_ref().is_none_or(|(start, known)| (&start.file, *known) != (&at.file, created)) {
            self.file = Some((FilePosition::start_of(&at.file), created));
        }
    }
}

/// Enough to read a transaction's rows again.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Undecided {
    pub server: String,
    pub start: FilePosition,
    /// Its rows are not the whole story, because it also logged statements.
    pub has_statements: bool,
}
