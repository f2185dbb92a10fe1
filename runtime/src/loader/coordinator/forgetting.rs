//! Removes the sink's entries for tables that are no longer captured.
//!
//! An entry stays while its target does, since it keeps other tables from that name. Once it is retired the reader may
//! remove the table's epochs, and only then does it go: an epoch without it would be prepared again.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use syncline_crds::report::Problem;

use super::{
    pass::{Pass, removals},
    scan::TURN,
};
use crate::{
    host,
    model::Origin,
    sink::{Failure, TargetStatus},
    state::{Current, Epoch, Leftover, Prepared},
};

const PERIOD_SECONDS: usize = 600;

#[derive(Default)]
pub struct Forgetting {
    last_round: Option<Instant>,
    /// What remains of this round.
    tables: BTreeSet<Origin>,
}

impl Forgetting {
    pub fn run(&mut self, pass: &mut Pass) -> Result<(), Problem> {
        let (start, period) = (host::now(), Duration::from_secs(host::limit(PERIOD_SECONDS) as u64));
        if self.tables.is_empty() && start - *self.last_round.get_or_insert(start) >= period {
            let known = pass.state.prepared.keys().chain(pass.state.recopies.keys());
            self.tables = known.filter(|origin| !pass.state.current.contains_key(origin)).cloned().collect();
            self.last_round = Some(start);
        }
        while let Some(origin) = self.tables.pop_first() {
            forget(pass, &origin)?;
            if host::since(start) >= TURN {
                pass.come_back_in(TURN);
                break;
            }
        }
        Ok(())
    }
}

fn forget(pass: &mut Pass, origin: &Origin) -> Result<(), Problem> {
    let (view, state, id) = (&pass.context.state, &pass.state, Prepared::id_of(pass.context.name(), origin));
    if state.current.contains_key(origin)
        || view.count::<Leftover>(&format!("{id}/")) > 0
        || view.get::<Current>(&origin.to_string())?.is_some()
        || state.barriers_of(Some(origin)).next().is_some()
    {
        return Ok(());
    }
    let prepared = state.prepared.get(origin).cloned();
    let Some(last) = state.epochs.get(origin).and_then(|epochs| epochs.last()) else {
        let is_gone = |prepared: &Prepared| prepared.retired && view.count::<Epoch>(&format!("{origin}/")) == 0;
        let Some(prepared) = prepared.filter(is_gone) else { return Ok(()) };
        pass.forget_routed(origin)?;
        pass.replace_recopies(origin, None)?;
        pass.state.prepared.remove(origin);
        return pass.write(&removals(&[prepared]));
    };
    // Its last epochs may yet be prepared, and their rows written.
    if prepared.as_ref().is_none_or(|prepared| prepared.epoch < last.number) && !state.is_stopped(origin) {
        return Ok(());
    }
    for target in state.prepared_epoch(origin).map(|epoch| state.targets(epoch)).unwrap_or_default() {
        match pass.inspect(&target) {
            Ok(TargetStatus::Missing) => {}
            Err(Failure::Unavailable(problem)) => return Err(problem),
            _ => return Ok(()),
        }
    }
    pass.put_prepared(Prepared {
        min_version: prepared.map_or(0, |prepared| prepared.min_version),
        retired: true,
        ..Prepared::new(&state.spec.name, origin, last.number, &last.target)
    })
}
