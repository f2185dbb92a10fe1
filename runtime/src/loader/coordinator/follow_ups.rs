//! Has the rows that were written without some columns copied again, once the sink has recovered.

use std::{collections::BTreeMap, time::Duration};

use syncline_crds::report::{Pressure, Problem, Reason};

use super::{
    pass::{Pass, removals},
    state::grouped,
};
use crate::{
    model::Origin,
    state::{FollowUp, Need, StateUpdate},
};

/// Past so many entries for a table, copying all of it is the bounded way.
const MAX_ENTRIES: usize = 100;
const ASK_PRESSURE_EVERY: Duration = Duration::from_secs(1);

pub fn by_table(pass: &Pass, need: Need) -> Result<BTreeMap<Origin, Vec<FollowUp>>, Problem> {
    let entries = pass.context.state.list::<FollowUp>(&need.prefix(pass.context.name()))?;
    Ok(grouped(entries, |entry| entry.origin.clone()))
}

pub fn restore_shed_rows(pass: &mut Pass) -> Result<(), Problem> {
    for (origin, entries) in by_table(pass, Need::Shed)? {
        let is_whole = entries.len() > MAX_ENTRIES || entries.iter().any(|entry| entry.rows.is_empty());
        let changes = match (pass.context.status.pressure() == Pressure::Normal, is_whole) {
            (true, true) => pass.recopy(&origin, Reason::Shed, 0).map(|_| removals(&entries))?,
            (true, false) => entries.into_iter().flat_map(FollowUp::into_requests).collect(),
            (false, true) if entries.len() > 1 => {
                let whole = FollowUp { rows: Vec::new(), ..entries[0].clone() };
                [StateUpdate::put(&whole)].into_iter().chain(removals(&entries[1..])).collect()
            }
            (false, _) => Vec::new(),
        };
        pass.write(&changes)?;
        pass.come_back_in(ASK_PRESSURE_EVERY);
    }
    Ok(())
}
