//! Rows that a table has left behind in a sink, where no sweep of its own will meet them.

use serde::{Deserialize, Serialize};
use syncline_crds::{Deletes, report::Problem};

use super::entries::{Prepared, Presence, Slice};
use crate::{
    log::state::{Entry, Place, StateView, VERSION_LIMIT},
    schema::Origin,
    sink::{Sink, SinkEpoch, Target, Traits},
};

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Leftover {
    pub sink: String,
    pub origin: Origin,
    /// The last one that put rows there.
    pub epoch: u64,
    /// For a routed table, the targets that it had.
    pub slices: Vec<String>,
    pub traits: Traits,
    /// Every such row has a lower version, and every later row of the table a higher one.
    pub older_than: u64,
    /// The sink has the last of them once its offsets reach this.
    pub after: Place,
    pub stage: Stage,
    /// The table is no longer captured, so the entry is void if it comes back.
    pub is_uncaptured: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Stage {
    Found,
    Approved,
    /// They have been removed, but a late write may bring one back until this time, in microseconds since 1970.
    Watched(u64),
}

impl Entry for Leftover {
    const KIND: &'static str = "leftover";

    fn id(&self) -> String {
        format!("{}/{}/{}", self.sink, self.origin, self.older_than)
    }
}

impl Leftover {
    /// All that the table has written to its prepared targets below that version.
    pub fn new<'a>(prepared: &Prepared, slices: impl IntoIterator<Item = &'a Slice>, older_than: u64) -> Self {
        let is_its = |slice: &&Slice| {
            slice.origin == prepared.origin && slice.template == prepared.target && slice.presence == Presence::Ready
        };
        Self {
            sink: prepared.sink.clone(),
            origin: prepared.origin.clone(),
            epoch: prepared.epoch,
            slices: slices.into_iter().filter(is_its).map(|slice| slice.name.clone()).collect(),
            traits: prepared.traits.clone(),
            older_than,
            after: Place::default(),
            stage: Stage::Found,
            is_uncaptured: false,
        }
    }

    /// Those that are recorded, and those of tables that are no longer captured, which the steward may not have seen yet.
    pub fn all(state: &StateView, sink: &str) -> Result<Vec<Self>, Problem> {
        let (prefix, captured) = (format!("{sink}/"), state.captured()?);
        let is_captured = |origin: &Origin| captured.iter().any(|it| it.origin == *origin);
        let (mut all, slices) = (state.list::<Self>(&prefix)?, state.list::<Slice>(&prefix)?);
        all.retain(|it| !it.is_uncaptured && !matches!(it.stage, Stage::Watched(_)));
        let gone = state.list::<Prepared>(&prefix)?.into_iter().filter(|it| !it.retired && !is_captured(&it.origin));
        all.extend(gone.map(|prepared| Self::new(&prepared, &slices, VERSION_LIMIT)));
        Ok(all)
    }

    /// Whether the manifest, as it was then or as it is now, says that rows stay for good.
    pub fn is_kept(epoch: &SinkEpoch, sink: &syncline_crds::Sink) -> bool {
        let entry = epoch.entry(sink);
        [epoch.layout.deletes, entry.and_then(|it| it.deletes).unwrap_or(sink.deletes)].contains(&Deletes::Keep)
    }

    /// Whether the table's rows are where they were, but for their keys.
    pub fn is_rekeyed(sink: &dyn Sink, old: &SinkEpoch, new: &SinkEpoch) -> bool {
        new.target == old.target || (!sink.has_targets() && new.layout.key != old.layout.key)
    }

    pub fn targets(&self, sink: &dyn Sink, epoch: &SinkEpoch) -> Vec<Target> {
        let whole = Target { traits: self.traits.clone(), ..Target::new(sink, epoch) };
        if epoch.is_routed() { self.slices.iter().map(|name| whole.named(name)).collect() } else { vec![whole] }
    }
}
