//! The documents of one table that have changed and have yet to be read again, oldest first.
//!
//! The list is stored in pages, in the transaction of the checkpoint, so a commit writes only what is new. A value is
//! listed once until a job is lent it, and stays listed until that job has succeeded.

use std::{
    cell::Cell,
    collections::{BTreeMap, HashSet, VecDeque},
    rc::Rc,
};

use serde::{Deserialize, Serialize};

use crate::{
    host,
    model::{Origin, TableName},
    state::{Entry, StateUpdate},
};

/// The memory that the backlogs of a source's tables share. It holds about 450,000 integer keys.
const SHARED_BYTES: usize = 32 << 20;
/// What a table may take up however full the others are.
const OWN_BYTES: usize = 256 << 10;
const VALUE_OVERHEAD: usize = 64;
const FEW_REFRESHES: usize = 4000;
const PAGE_BYTES: usize = 64 << 10;
/// A stored page that is smaller than this is written again with later values, so that slow changes leave few pages.
const SMALL_PAGE_BYTES: usize = 2 << 10;

/// What the values of a page are. Each is the JSON of some columns, with commas between them.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Lane {
    /// Keys of documents.
    Changed,
    /// Keys of documents in which a looked-up row has changed. They may be many, so they are read at a set rate.
    Refreshed,
    Trace(Trace),
    /// Inserts and deletes in a table without a key. Their number matters, so each is listed.
    Counted,
}

/// Rows of one part of a document, whose documents' keys MySQL must be asked for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Trace {
    pub part: usize,
    pub table: TableName,
    pub columns: Vec<String>,
    /// The keys join [`Lane::Refreshed`].
    pub is_refresh: bool,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct BacklogPage {
    pub origin: Origin,
    number: u64,
    lane: Lane,
    since_micros: u64,
    values: Vec<String>,
}

impl Entry for BacklogPage {
    const KIND: &'static str = "backlog";

    fn id(&self) -> String {
        page_id(&self.origin, self.number)
    }

    fn format(&self) -> u32 {
        if self.lane == Lane::Counted { 2 } else { 1 }
    }
}

fn page_id(origin: &Origin, number: u64) -> String {
    format!("{origin}/{number}")
}

/// The bytes that the backlogs of a source's tables take up together.
pub type SharedBytes = Rc<Cell<usize>>;

pub struct DocumentBacklog {
    /// None of them is empty.
    lanes: BTreeMap<Lane, Queue>,
    bytes: usize,
    shared: SharedBytes,
    last_number: u64,
    /// The stored pages that are done.
    finished: Vec<u64>,
}

#[derive(Default)]
struct Queue {
    pages: VecDeque<Page>,
    /// The values that wait, and that no job has been lent.
    unlent: HashSet<Rc<str>>,
    /// How many of the first values the last job was lent.
    lent: usize,
}

#[derive(Default)]
struct Page {
    number: u64,
    /// When the oldest of its changes was made.
    since_micros: u64,
    values: VecDeque<Rc<str>>,
    bytes: usize,
    is_sealed: bool,
    is_stored: bool,
    is_changed: bool,
}

impl Page {
    fn has_room(&self) -> bool {
        !self.is_sealed && self.bytes < host::limit(if self.is_changed { PAGE_BYTES } else { SMALL_PAGE_BYTES })
    }
}

impl DocumentBacklog {
    pub fn new(shared: SharedBytes) -> Self {
        Self { lanes: BTreeMap::new(), bytes: 0, shared, last_number: 0, finished: Vec::new() }
    }

    pub fn restore(&mut self, BacklogPage { number, lane, since_micros, values, .. }: BacklogPage) {
        let values = VecDeque::from_iter(values.into_iter().map(Rc::<str>::from));
        self.set_bytes(self.bytes + values.iter().map(|value| value.len() + VALUE_OVERHEAD).sum::<usize>());
        let (is_set, queue) = (lane != Lane::Counted, self.lanes.entry(lane).or_default());
        queue.unlent.extend(values.iter().filter(|_| is_set).cloned());
        queue.pages.push_back(Page {
            number,
            since_micros,
            values,
            is_sealed: true,
            is_stored: true,
            ..Page::default()
        });
        self.last_number = self.last_number.max(number);
    }

    fn set_bytes(&mut self, bytes: usize) {
        self.shared.set(self.shared.get() + bytes - std::mem::replace(&mut self.bytes, bytes));
    }

    /// False if there is no room.
    pub fn add(&mut self, lane: &Lane, value: &str, since_micros: u64) -> bool {
        if self.lanes.get(lane).is_some_and(|queue| queue.unlent.contains(value)) {
            return true;
        }
        if self.bytes >= host::limit(OWN_BYTES) && self.shared.get() >= host::limit(SHARED_BYTES) {
            return false;
        }
        self.set_bytes(self.bytes + value.len() + VALUE_OVERHEAD);
        if !self.lanes.contains_key(lane) {
            self.lanes.insert(lane.clone(), Queue::default());
        }
        let (queue, value) = (self.lanes.get_mut(lane).expect("it was just put there"), Rc::<str>::from(value));
        if !queue.pages.back().is_some_and(Page::has_room) {
            self.last_number += 1;
            queue.pages.push_back(Page { number: self.last_number, since_micros, ..Page::default() });
        }
        let page = queue.pages.back_mut().expect("one has room");
        (page.bytes, page.is_changed) = (page.bytes + value.len(), true);
        page.since_micros = page.since_micros.min(since_micros);
        page.values.push_back(value.clone());
        queue.unlent.extend((*lane != Lane::Counted).then_some(value));
        true
    }

    /// The lane's first values, for a job: as many as `fits` accepts. One that changes after this is listed again.
    pub fn lend(&mut self, lane: &Lane, mut fits: impl FnMut(&str) -> bool) -> Vec<Rc<str>> {
        let (Some(queue), mut lent) = (self.lanes.get_mut(lane), Vec::new()) else { return Vec::new() };
        for page in &mut queue.pages {
            let before = lent.len();
            lent.extend(page.values.iter().take_while(|value| fits(value)).cloned());
            page.is_sealed |= lent.len() > before;
            if lent.len() - before < page.values.len() {
                break;
            }
        }
        lent.iter().for_each(|value| _ = queue.unlent.remove(value));
        queue.lent = lent.len();
        lent
    }

    /// The job has dealt with what it was lent. A page that is done in part stays stored as it was.
    pub fn settle(&mut self, lane: &Lane) {
        let (Some(queue), mut freed) = (self.lanes.get_mut(lane), 0) else { return };
        while let Some(page) = queue.pages.front_mut().filter(|_| queue.lent > 0) {
            let count = queue.lent.min(page.values.len());
            freed += page.values.drain(..count).map(|value| value.len() + VALUE_OVERHEAD).sum::<usize>();
            queue.lent -= count;
            let done = queue.pages.pop_front_if(|page| page.values.is_empty());
            self.finished.extend(done.filter(|page| page.is_stored).map(|page| page.number));
        }
        if queue.pages.is_empty() {
            self.lanes.remove(lane);
        }
        self.set_bytes(self.bytes - freed);
    }

    pub fn clear(&mut self) {
        let pages = std::mem::take(&mut self.lanes).into_values().flat_map(|queue| queue.pages);
        self.finished.extend(pages.filter(|page| page.is_stored).map(|page| page.number));
        self.set_bytes(0);
    }

    pub fn is_empty(&self) -> bool {
        self.lanes.is_empty()
    }

    pub fn is_half_full(&self) -> bool {
        2 * self.bytes >= host::limit(OWN_BYTES) && 2 * self.shared.get() >= host::limit(SHARED_BYTES)
    }

    /// The lane's values, each with whether the last job was lent it.
    pub fn values(&self, lane: &Lane) -> impl Iterator<Item = (&str, bool)> + use<'_> {
        self.lanes.get(lane).into_iter().flat_map(|queue| {
            let values = queue.pages.iter().flat_map(|page| &page.values);
            values.enumerate().map(|(place, value)| (&**value, place < queue.lent))
        })
    }

    /// A looked-up row takes up little until its documents are listed, so it waits until the last one's are nearly read.
    pub fn has_room_for_refreshes(&self) -> bool {
        self.lanes.get(&Lane::Refreshed).is_none_or(|queue| queue.unlent.len() < host::limit(FEW_REFRESHES))
    }

    /// The lanes that have values, each with the time of the change that is next in it.
    pub fn lanes(&self) -> impl Iterator<Item = (&Lane, u64)> {
        self.lanes.iter().filter_map(|(lane, queue)| Some((lane, queue.pages.front()?.since_micros)))
    }

    /// When the oldest change that waits was made.
    pub fn since_micros(&self) -> Option<u64> {
        self.lanes.values().flat_map(|queue| &queue.pages).map(|page| page.since_micros).min()
    }

    pub fn is_changed(&self) -> bool {
        !self.finished.is_empty()
            || self.lanes.values().any(|queue| queue.pages.back().is_some_and(|page| page.is_changed))
    }

    /// What the state topic lacks.
    pub fn take_updates(&mut self, origin: &Origin) -> Vec<StateUpdate> {
        let removal = |number| StateUpdate::remove::<BacklogPage>(&page_id(origin, number));
        let mut updates = Vec::from_iter(self.finished.drain(..).map(removal));
        for (lane, queue) in &mut self.lanes {
            let first_changed = queue.pages.partition_point(|page| !page.is_changed);
            for page in queue.pages.range_mut(first_changed..) {
                (page.is_stored, page.is_changed) = (true, false);
                updates.push(StateUpdate::put(&BacklogPage {
                    origin: origin.clone(),
                    number: page.number,
                    lane: lane.clone(),
                    since_micros: page.since_micros,
                    values: page.values.iter().map(|value| value.to_string()).collect(),
                }));
            }
        }
        updates
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::StateView;

    fn lend(backlog: &mut DocumentBacklog, mut count: usize) -> Vec<String> {
        let lent = backlog.lend(&Lane::Changed, |_| count.checked_sub(1).map(|left| count = left).is_some());
        lent.iter().map(|value| value.to_string()).collect()
    }

    #[test]
    fn a_key_is_listed_once_until_it_is_lent_and_stays_until_its_job_has_succeeded() {
        let mut backlog = DocumentBacklog::new(SharedBytes::default());
        for (micros, key) in [(1, "7"), (2, "3"), (3, "7")] {
            backlog.add(&Lane::Changed, key, micros);
        }
        assert_eq!([lend(&mut backlog, 9), lend(&mut backlog, 9)], [["7", "3"]; 2]);
        backlog.add(&Lane::Changed, "7", 4);
        backlog.settle(&Lane::Changed);
        assert_eq!((backlog.since_micros(), lend(&mut backlog, 9)), (Some(4), vec!["7".to_owned()]));
        backlog.settle(&Lane::Changed);
        assert!(backlog.is_empty() && !backlog.is_changed() && backlog.shared.get() == 0);
    }

    #[test]
    fn a_commit_writes_only_the_new_pages_and_a_restart_finds_all_that_is_not_done() {
        let (origin, view, mut offset) = (TableName::new("shop", "t").at("s"), StateView::default(), 0);
        let mut commit = |backlog: &mut DocumentBacklog| {
            let updates = backlog.take_updates(&origin);
            for update in &updates {
                offset += 1;
                view.apply(offset, &update.key, update.value.as_deref());
            }
            updates.len()
        };
        let mut backlog = DocumentBacklog::new(SharedBytes::default());
        assert!((10_000..40_000).all(|key| backlog.add(&Lane::Changed, &key.to_string(), 1)));
        assert_eq!(commit(&mut backlog), 3);
        backlog.add(&Lane::Changed, "1", 2);
        lend(&mut backlog, 15_000);
        backlog.settle(&Lane::Changed);
        assert_eq!(commit(&mut backlog), 2);

        let mut restored = DocumentBacklog::new(SharedBytes::default());
        view.list::<BacklogPage>("").unwrap().into_iter().for_each(|page| restored.restore(page));
        let left = lend(&mut backlog, usize::MAX);
        assert!(left.len() == 15_001 && lend(&mut restored, usize::MAX).ends_with(&left));
    }

    #[test]
    fn a_full_table_leaves_another_its_own_room() {
        let shared = SharedBytes::default();
        let (mut full, mut other) = (DocumentBacklog::new(shared.clone()), DocumentBacklog::new(shared));
        let wide = "x".repeat(1 << 20);
        assert_eq!((0..99).take_while(|key| full.add(&Lane::Changed, &format!("{key}{wide}"), 1)).count(), 32);
        assert!(other.add(&Lane::Changed, "1", 1));
    }
}
