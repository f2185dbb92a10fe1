//! What loaders write to the state topic for the reader: requests for re-copies, and barriers that they are done with.

use std::collections::HashSet;

use syncline_crds::report::Problem;

use super::Session;
use crate::{
    log::state::{Barrier, Change, Done, Entry, Feed, Request, Scope},
    reader::copy::Order,
    source::TableName,
};

#[derive(Default)]
pub(super) struct Requests {
    /// The state topic's revisions that have been dealt with.
    seen_requests: i64,
    seen_done: i64,
    /// Requests whose removal the view does not show yet.
    taken: HashSet<String>,
    pub taken_changes: HashSet<String>,
}

impl Session<'_> {
    pub(super) fn take_requests(&mut self) -> Result<(), Problem> {
        let (state, prefix) = (&self.context.topics.state, format!("{}/", self.checkpoint.source));
        let revision = state.revision::<Request>();
        if revision != self.requests.seen_requests {
            let (requests, mut is_all_taken) = (state.list::<Request>(&prefix)?, true);
            self.requests.taken.retain(|id| requests.iter().any(|request| request.id == *id));
            for request in &requests {
                if !self.requests.taken.contains(&request.id) {
                    is_all_taken &= self.take_request(request);
                }
            }
            if is_all_taken {
                self.requests.seen_requests = revision;
            }
        }
        let revision = state.revision::<Done>();
        if revision != std::mem::replace(&mut self.requests.seen_done, revision) {
            self.remove_done_barriers(&prefix)?;
        }
        Ok(())
    }

    /// False if it must wait for room.
    fn take_request(&mut self, request: &Request) -> bool {
        let (Scope::Table(origin) | Scope::Keys(origin, _)) = &request.scope;
        match (self.tables.get_mut(&TableName::new(&origin.database, &origin.table)), &request.scope) {
            (Some(table), Scope::Keys(_, keys))
                if !table.work.has_room_for_keys(keys.iter().map(String::len).sum()) =>
            {
                return false;
            }
            (Some(table), Scope::Keys(_, keys)) => keys.iter().for_each(|key| table.read_again(key.clone())),
            (Some(table), Scope::Table(_)) => {
                table.work.edit().order(Order::for_sinks(&request.reason, vec![request.sink.clone()]))
            }
            (None, _) => {}
        }
        self.output.version = self.output.version.max(request.above_version);
        self.output.change(Change::remove::<Request>(&request.id()));
        self.requests.taken.insert(request.id.clone())
    }

    fn remove_done_barriers(&mut self, prefix: &str) -> Result<(), Problem> {
        let state = &self.context.topics.state;
        let (feeds, done, barriers) =
            (state.list::<Feed>(prefix)?, state.list::<Done>(prefix)?, state.list::<Barrier>(prefix)?);
        let finished: HashSet<_> = done.iter().map(|done| (done.barrier, &done.sink)).collect();
        let mut open = HashSet::new();
        for barrier in barriers {
            if feeds.iter().all(|feed| !barrier.is_for(feed) || finished.contains(&(barrier.id, &feed.sink))) {
                self.output.change(Change::remove::<Barrier>(&barrier.id()));
            } else {
                open.insert(barrier.id);
            }
        }
        for done in done.iter().filter(|done| !open.contains(&done.barrier)) {
            self.output.change(Change::remove::<Done>(&done.id()));
        }
        Ok(())
    }
}
