//! Removes the older copies of rows whose records did not say where the sink had them, as a document's never do.
//!
//! Where a row's id follows from its key, each target is asked for just those ids, and loaders wait while too many are
//! open. Otherwise it takes a scan, which gets only a share of the store's time.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use syncline_crds::report::{Problem, Reason};

use super::{
    follow_ups::by_table,
    pass::{FOLLOW_UP_AFTER, Pass, removals},
    scan::Scan,
};
use crate::{
    host,
    model::Origin,
    sink::{Cursor, Failure, Mapper, Stored, Target, Wanted, Write},
    state::{Concern, FollowUp, MAX_KEYS, Need, Noted, Removal},
};

/// Past so many entries for a table, copying all of it is the bounded way.
const MAX_ENTRIES: usize = 5000;
const KEYS_PER_FETCH: usize = 1000;
const LONGEST_REST: Duration = Duration::from_mins(1);

/// With the entries that it is for. Later ones wait for the next, which must begin after their records.
struct Round {
    search: StraySearch,
    entries: Vec<FollowUp>,
    began: Instant,
}

#[derive(Default)]
pub struct Strays {
    rounds: BTreeMap<Origin, Round>,
    rests_until: BTreeMap<Origin, Instant>,
}

impl Strays {
    pub fn run(&mut self, pass: &mut Pass) -> Result<(), Problem> {
        let mut begun = std::mem::take(&mut self.rounds);
        self.rests_until.retain(|_, until| *until > host::now());
        for (origin, mut entries) in by_table(pass, Need::Strays)? {
            pass.come_back_in(FOLLOW_UP_AFTER);
            let takes_scan = pass.state.prepared_epoch(&origin).is_some_and(|epoch| !epoch.has_fixed_ids());
            let keys: usize = entries.iter().map(|entry| entry.rows.len()).sum();
            let mut round = match begun.remove(&origin) {
                _ if entries.len() > MAX_ENTRIES || (takes_scan && keys > MAX_KEYS) => {
                    pass.recopy(&origin, Reason::Strays, 0)?;
                    pass.write(&removals(&entries))?;
                    continue;
                }
                Some(begun) => begun,
                None if self.rests_until.contains_key(&origin) => continue,
                None => {
                    let committed = pass.committed(entries.iter().map(|entry| &entry.after))?;
                    entries.retain(|entry| entry.after.is_passed_by(&pass.state.topic_id, &committed));
                    let search = StraySearch::new(entries.iter().flat_map(|entry| &entry.rows), true);
                    Round { search, entries, began: host::now() }
                }
            };
            match round.search.resume(pass, &origin) {
                Ok(true) => {}
                Ok(false) => {
                    self.rounds.insert(origin, round);
                    continue;
                }
                Err(Failure::Unavailable(problem)) => return Err(problem),
                Err(_) => drop(pass.recopy(&origin, Reason::Strays, 0)?),
            }
            pass.write(&removals(&round.entries))?;
            if takes_scan {
                self.rests_until.insert(origin, host::now() + (host::since(round.began) * 4).min(LONGEST_REST));
            }
        }
        Ok(())
    }
}

/// Any copy of these records' rows with a lower version is outdated, and may lie where it no longer belongs.
pub struct StraySearch {
    /// By key.
    latest: BTreeMap<Vec<u8>, Noted>,
    /// The sink is known to have the records' own writes.
    have_landed: bool,
    scan: Scan,
}

impl StraySearch {
    pub fn new<'a>(rows: impl Iterator<Item = &'a Noted>, have_landed: bool) -> Self {
        let mut rows = Vec::from_iter(rows);
        rows.sort_by_key(|row| row.version);
        let latest = rows.into_iter().map(|row| (row.key.clone().into(), row.clone())).collect();
        Self { latest, have_landed, scan: Scan::default() }
    }

    /// True once those copies are removed.
    pub fn resume(&mut self, pass: &Pass, origin: &Origin) -> Result<bool, Failure> {
        let (state, latest, have_landed) = (&pass.state, &self.latest, self.have_landed);
        let epoch = state.prepared_epoch(origin).filter(|_| !state.is_stopped(origin) && !latest.is_empty());
        let Some(epoch) = epoch else { return Ok(true) };
        self.scan.resume(pass, &state.written_targets(epoch), |target, cursor, ()| {
            let mapper = Mapper::new(&state.can, &target.epoch, &target.info, None).map_err(Failure::Refused)?;
            let removal = |row: &Stored| {
                let (key, write) = mapper.of_stored(row)?;
                let noted =
                    latest.get(&key).filter(|new| row.version < new.version && !(new.gone && row.is_marked(target)))?;
                Some(if noted.gone {
                    (key, mapper.deleted(write), noted.version)
                } else {
                    // A write that is still on its way to this very place must win.
                    (key, Write { is_delete: true, ..write }, noted.version - u64::from(!have_landed))
                })
            };
            let writes: Vec<_> = next_page(pass, &mapper, target, latest, cursor)?.iter().filter_map(removal).collect();
            if target.epoch.shares_ids() {
                let rows: Vec<_> = writes.iter().map(|(key, ..)| latest[key].clone()).collect();
                pass.write(&Removal::new(&state.spec.name, origin, epoch.number, Concern::Vacated).put_for(&rows))?;
            }
            if writes.is_empty() { Ok(()) } else { pass.change(pass.context.sink.write_all(target, writes)) }
        })
    }
}

/// Rows of the target, among which are those with these keys.
fn next_page(
    pass: &Pass,
    mapper: &Mapper,
    target: &Target,
    keys: &BTreeMap<Vec<u8>, Noted>,
    cursor: &mut Cursor,
) -> Result<Vec<Stored>, Failure> {
    let rows = &pass.context.sink.rows;
    if !target.epoch.has_fixed_ids() {
        return pass.read(rows.scan(target, cursor));
    }
    let from = cursor.at.as_u64().unwrap_or(0) as usize;
    (cursor.at, cursor.is_done) = ((from + KEYS_PER_FETCH).into(), from + KEYS_PER_FETCH >= keys.len());
    let keys = keys.keys().skip(from).take(KEYS_PER_FETCH);
    let places: Vec<_> = keys.clone().map(|key| mapper.of_key(key).place).collect();
    // That spares an index a refresh for each page.
    if target.epoch.layout.routing.is_none() && places.iter().all(|place| place.id.is_some()) {
        return pass.read(rows.get(target, &Vec::from_iter(&places)));
    }
    let wanted: Vec<_> = keys.zip(places).map(|(key, place)| Wanted { key: key.clone(), id: place.id }).collect();
    pass.read(rows.fetch(target, &wanted))
}
