//! Does what loaders have left to be done for single rows: removes their stray copies, and has shed rows copied again.

use std::{collections::BTreeMap, time::Duration};

use syncline_crds::report::{Pressure, Problem, Reason};

use super::{
    pass::{FOLLOW_UP_AFTER, Pass, removals},
    scan::Scan,
    state::grouped,
};
use crate::{
    model::Origin,
    sink::{Failure, Mapper, Stored, Wanted, Write},
    state::{Concern, FollowUp, Need, Noted, Removal, StateUpdate},
};

/// Past so many entries for a table, copying all of it is the bounded way.
const MAX_ENTRIES: usize = 100;
const ASK_PRESSURE_EVERY: Duration = Duration::from_secs(1);
const KEYS_PER_FETCH: usize = 1000;

fn by_table(pass: &Pass, need: Need) -> Result<BTreeMap<Origin, Vec<FollowUp>>, Problem> {
    let entries = pass.context.state.list::<FollowUp>(&need.prefix(pass.context.name()))?;
    Ok(grouped(entries, |entry| entry.origin.clone()))
}

#[derive(Default)]
pub struct FollowUps {
    /// Each with the entries that it is for. Later ones wait for the next, which must begin after their records.
    searches: BTreeMap<Origin, (StraySearch, Vec<FollowUp>)>,
}

impl FollowUps {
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

    pub fn remove_strays(&mut self, pass: &mut Pass) -> Result<(), Problem> {
        let mut begun = std::mem::take(&mut self.searches);
        for (origin, mut entries) in by_table(pass, Need::Strays)? {
            pass.come_back_in(FOLLOW_UP_AFTER);
            let (mut search, entries) = match begun.remove(&origin) {
                Some(begun) => begun,
                None if entries.len() > MAX_ENTRIES => {
                    pass.recopy(&origin, Reason::Strays, 0)?;
                    pass.write(&removals(&entries))?;
                    continue;
                }
                None => {
                    let committed = pass.committed(entries.iter().map(|entry| &entry.after))?;
                    entries.retain(|entry| entry.after.is_passed_by(&pass.state.topic_id, &committed));
                    (StraySearch::new(entries.iter().flat_map(|entry| &entry.rows)), entries)
                }
            };
            match search.resume(pass, &origin) {
                Ok(true) => {}
                Ok(false) => {
                    self.searches.insert(origin, (search, entries));
                    continue;
                }
                Err(Failure::Unavailable(problem)) => return Err(problem),
                Err(_) => drop(pass.recopy(&origin, Reason::Strays, 0)?),
            }
            pass.write(&removals(&entries))?;
        }
        Ok(())
    }
}

/// Any copy of these records' rows with a lower version is outdated, and may lie where it no longer belongs.
pub struct StraySearch {
    /// By key.
    latest: BTreeMap<Vec<u8>, Noted>,
    scan: Scan,
}

impl StraySearch {
    pub fn new<'a>(rows: impl Iterator<Item = &'a Noted>) -> Self {
        let mut rows = Vec::from_iter(rows);
        rows.sort_by_key(|row| row.version);
        Self {
            latest: rows.into_iter().map(|row| (row.key.clone().into(), row.clone())).collect(),
            scan: Scan::default(),
        }
    }

    /// True once those copies are removed.
    pub fn resume(&mut self, pass: &Pass, origin: &Origin) -> Result<bool, Failure> {
        let (state, sink, latest) = (&pass.state, &pass.context.sink, &self.latest);
        let epoch = state.prepared_epoch(origin).filter(|_| !state.is_stopped(origin) && !latest.is_empty());
        let Some(epoch) = epoch else { return Ok(true) };
        let mapper = Mapper::new(&state.can, epoch, &state.target(epoch).info, None).map_err(Failure::Refused)?;
        self.scan.resume(pass, &state.targets(epoch), |target, cursor, ()| {
            let found = if mapper.has_fixed_ids() {
                let from = cursor.at.as_u64().unwrap_or(0) as usize;
                (cursor.at, cursor.is_done) = ((from + KEYS_PER_FETCH).into(), from + KEYS_PER_FETCH >= latest.len());
                let wanted = |key: &Vec<u8>| Wanted { key: key.clone(), id: mapper.of_key(key).place.id };
                let wanted: Vec<_> = latest.keys().skip(from).take(KEYS_PER_FETCH).map(wanted).collect();
                pass.read(sink.rows.fetch(target, &wanted))?
            } else {
                pass.read(sink.rows.scan(target, cursor))?
            };
            let removal = |row: &Stored| {
                let (key, write) = mapper.of_stored(row)?;
                let noted =
                    latest.get(&key).filter(|new| row.version < new.version && !(new.gone && row.is_marked(target)))?;
                Some(if noted.gone {
                    (key, mapper.deleted(write), noted.version)
                } else {
                    // The record's own write may still be on its way to this very place, and must win.
                    (key, Write { is_delete: true, ..write }, noted.version - 1)
                })
            };
            let writes: Vec<_> = found.iter().filter_map(removal).collect();
            if epoch.shares_ids() {
                let rows: Vec<_> = writes.iter().map(|(key, ..)| latest[key].clone()).collect();
                pass.write(&Removal::new(&state.spec.name, origin, epoch.number, Concern::Vacated).put_for(&rows))?;
            }
            if writes.is_empty() { Ok(()) } else { pass.change(sink.write_all(target, writes)) }
        })
    }
}
