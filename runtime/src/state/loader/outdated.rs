//! That the index which users search can't be kept current while its rebuild is filled.

use serde::{Deserialize, Serialize};
use syncline_crds::report::{Problem, Reason};

use super::{Outgoing, Prepared};
use crate::{model::Origin, state::Entry};

/// A table's [`Outgoing`] targets lack changes. No copy makes up for that, since the swap will.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Outdated {
    pub sink: String,
    pub origin: Origin,
    pub target: String,
    pub cause: String,
}

impl Outdated {
    pub fn new(table: &Prepared, outgoing: &Outgoing, cause: String) -> Self {
        Self { sink: table.sink.clone(), origin: table.origin.clone(), target: outgoing.target.clone(), cause }
    }

    /// Otherwise its rebuild has ended.
    pub fn holds_for(&self, table: &Prepared) -> bool {
        !table.retired && table.outgoing.as_ref().is_some_and(|outgoing| outgoing.target == self.target)
    }

    pub fn problem(&self) -> Problem {
        let Self { origin, target, cause, .. } = self;
        let message = format!("table {origin} is out of date in {target}, until its rebuild takes over: {cause}");
        Problem::new(Reason::OldIndexOutdated, message)
    }
}

impl Entry for Outdated {
    const KIND: &'static str = "outdated";

    fn id(&self) -> String {
        Prepared::id_of(&self.sink, &self.origin)
    }
}
