//! The state topic as one pass sees it, with what that pass has written since.

use std::collections::{BTreeMap, HashSet};

use syncline_crds::report::Problem;

use crate::{
    loader::{
        entries::{Owed, Prepared, Presence, Skipped, Slice, WantedSlice},
        link::Link,
        removal::{Concern, Removal},
    },
    log::state::{Action, Barrier, Change, Current, Done, Entry, Epoch, Feed, FollowUp, RemovedSource},
    reader::TableWork,
    schema::Origin,
    sink::SinkEpoch,
};

#[derive(Default)]
pub struct Known {
    revisions: Option<[i64; 10]>,
    /// In order of number.
    pub epochs: BTreeMap<Origin, Vec<SinkEpoch>>,
    /// Of the captured tables that this sink takes.
    pub current: BTreeMap<Origin, u64>,
    /// By source.
    pub feeds: BTreeMap<String, Feed>,
    /// Those for this sink that it has not done, in order of id.
    pub barriers: Vec<Barrier>,
    pub prepared: BTreeMap<Origin, Prepared>,
    pub owed: BTreeMap<Origin, Vec<Owed>>,
    pub slices: BTreeMap<Origin, Vec<Slice>>,
    pub wanted_slices: Vec<WantedSlice>,
    /// The tables that a reader is copying for this sink.
    copying: HashSet<Origin>,
}

fn revisions(link: &Link) -> [i64; 10] {
    let state = &link.state;
    [
        state.revision::<Epoch>(),
        state.revision::<Current>(),
        state.revision::<Feed>(),
        state.revision::<Barrier>(),
        state.revision::<Prepared>(),
        state.revision::<Owed>(),
        state.revision::<WantedSlice>(),
        state.revision::<FollowUp>(),
        state.revision::<RemovedSource>(),
        // While there are any of these, the steward comes back at its own pace.
        [Concern::Vacated, Concern::LateWrite]
            .iter()
            .fold(0, |bits, it| bits * 2 + i64::from(state.count::<Removal>(&it.prefix(link.name())) > 0)),
    ]
}

fn forget_skips(link: &Link, slice: &Slice) -> Result<Vec<Change>, Problem> {
    Ok(link.skipped(slice)?.iter().map(|count| Change::remove::<Skipped>(&count.id())).collect())
}

impl Known {
    pub fn is_outdated(&self, link: &Link) -> bool {
        self.revisions != Some(revisions(link))
    }

    pub fn load(&mut self, link: &Link) -> Result<(), Problem> {
        let (state, now) = (&link.state, revisions(link));
        if self.revisions.take().is_none_or(|before| before[0] != now[0]) {
            self.epochs.clear();
            for epoch in state.list::<Epoch>("")? {
                self.epochs.entry(epoch.origin.clone()).or_default().push(SinkEpoch::new(epoch, &link.spec));
            }
            self.epochs.values_mut().for_each(|epochs| epochs.sort_by_key(|epoch| epoch.number));
        }
        // The view may have stood in the middle of a transaction. What came with those epochs is there after this.
        state.sync()?;
        let current = state.captured()?.into_iter().filter(|it| !self.is_skipped(&it.origin, it.epoch));
        self.current = current.map(|it| (it.origin, it.epoch)).collect();
        // Before the barriers: a copy that ends in between has its sweep among those.
        let is_copied = |it: &TableWork| {
            let mut orders = it.work.copy.iter().map(|copy| &copy.order).chain(&it.work.next);
            orders.any(|order| order.sinks.is_empty() || order.sinks.iter().any(|sink| sink == link.name()))
        };
        self.copying = state.list::<TableWork>("")?.into_iter().filter(is_copied).map(|it| it.origin).collect();
        self.feeds = link.feeds()?.into_iter().map(|feed| (feed.source.clone(), feed)).collect();
        let done = state.list::<Done>("")?.into_iter().filter(|done| done.sink == link.name());
        let done: HashSet<_> = done.map(|done| (done.source, done.barrier)).collect();
        self.barriers = state.list("")?;
        self.barriers.retain(|barrier| {
            self.feeds.get(&barrier.source).is_some_and(|feed| barrier.is_for(feed))
                && !done.contains(&(barrier.source.clone(), barrier.id))
        });
        self.barriers.sort_by_key(|barrier| barrier.id);
        let prepared = state.list::<Prepared>(&format!("{}/", link.name()))?;
        self.prepared = prepared.into_iter().map(|prepared| (prepared.origin.clone(), prepared)).collect();
        self.slices.clear();
        for slice in state.list::<Slice>(&format!("{}/", link.name()))? {
            self.slices.entry(slice.origin.clone()).or_default().push(slice);
        }
        self.wanted_slices = state.list(&format!("{}/", link.name()))?;
        self.load_owed(link)?;
        self.revisions = Some(now);
        Ok(())
    }

    pub fn load_owed(&mut self, link: &Link) -> Result<(), Problem> {
        self.owed.clear();
        link.owed()?.into_iter().for_each(|owed| self.owed.entry(owed.origin.clone()).or_default().push(owed));
        Ok(())
    }

    pub fn epoch(&self, origin: &Origin, number: u64) -> Option<&SinkEpoch> {
        self.epochs.get(origin)?.iter().find(|epoch| epoch.number == number)
    }

    pub fn current_epoch(&self, origin: &Origin) -> Option<&SinkEpoch> {
        self.epoch(origin, *self.current.get(origin)?)
    }

    pub fn is_skipped(&self, origin: &Origin, number: u64) -> bool {
        self.epoch(origin, number).is_some_and(|epoch| epoch.layout.skipped)
    }

    /// Whether the epoch's target has yet to get the end of a whole copy, of this table or of another that it holds.
    pub fn is_filling(&self, epoch: &SinkEpoch) -> bool {
        let sharing = epoch.merged.then(|| self.writers_of(&epoch.target)).into_iter().flatten();
        sharing.map(|it| &it.origin).chain([&epoch.origin]).any(|origin| {
            let is_sweep =
                |barrier: &Barrier| matches!(&barrier.action, Action::Sweep { origin: swept, .. } if swept == origin);
            self.copying.contains(origin) || !self.owed(origin).is_empty() || self.barriers.iter().any(is_sweep)
        })
    }

    pub fn slices<'a>(&'a self, epoch: &'a SinkEpoch) -> impl Iterator<Item = &'a Slice> {
        self.slices.get(&epoch.origin).into_iter().flatten().filter(|slice| slice.template == epoch.target)
    }

    pub async fn put_slice(&mut self, link: &Link, slice: Slice) -> Result<(), Problem> {
        let slices = self.slices.entry(slice.origin.clone()).or_default();
        if !slices.contains(&slice) {
            let counts = if slice.presence == Presence::Removed { Vec::new() } else { forget_skips(link, &slice)? };
            link.writer.write(&[vec![Change::put(&slice)], counts].concat()).await?;
            slices.retain(|old| old.name != slice.name);
            slices.push(slice);
        }
        Ok(())
    }

    pub async fn forget_slices(&mut self, link: &Link, origin: &Origin) -> Result<(), Problem> {
        let mut changes = Vec::new();
        for slice in self.slices.remove(origin).unwrap_or_default() {
            changes.extend(forget_skips(link, &slice)?.into_iter().chain([Change::remove::<Slice>(&slice.id())]));
        }
        link.writer.write(&changes).await
    }

    pub fn owed(&self, origin: &Origin) -> &[Owed] {
        self.owed.get(origin).map_or(&[], Vec::as_slice)
    }

    pub fn is_stopped(&self, origin: &Origin) -> bool {
        self.owed(origin).iter().any(Owed::is_stopped)
    }

    /// The origins whose rows go to this target.
    pub fn users_of<'a>(&'a self, target: &'a str) -> impl Iterator<Item = &'a Prepared> {
        self.prepared.values().filter(move |prepared| !prepared.retired && prepared.target == target)
    }

    /// The present epochs of the captured tables whose rows go to this target.
    pub fn writers_of<'a>(&'a self, target: &'a str) -> impl Iterator<Item = &'a SinkEpoch> {
        self.current.keys().filter_map(|origin| self.current_epoch(origin)).filter(move |it| it.target == target)
    }

    /// The origin's entry, if its rows still go to this epoch's target.
    pub fn holder(&self, epoch: &SinkEpoch) -> Option<&Prepared> {
        self.prepared.get(&epoch.origin).filter(|prepared| !prepared.retired && prepared.target == epoch.target)
    }

    pub async fn put_prepared(&mut self, link: &Link, prepared: Prepared) -> Result<(), Problem> {
        if self.prepared.get(&prepared.origin) != Some(&prepared) {
            link.writer.write(&[Change::put(&prepared)]).await?;
            self.prepared.insert(prepared.origin.clone(), prepared);
        }
        Ok(())
    }

    /// Puts `new` in the place of the entries that this pass knows for the origin.
    pub async fn replace_owed(&mut self, link: &Link, origin: &Origin, new: Option<Owed>) -> Result<(), Problem> {
        let replaced = self.owed(origin).iter().filter(|old| new.as_ref().is_none_or(|new| new.id != old.id));
        let removals = replaced.map(|old| Change::remove::<Owed>(&old.id()));
        link.writer.write(&new.iter().map(Change::put).chain(removals).collect::<Vec<_>>()).await?;
        self.owed.insert(origin.clone(), Vec::from_iter(new));
        Ok(())
    }

    pub async fn add_owed(&mut self, link: &Link, owed: Owed) -> Result<(), Problem> {
        link.writer.write(&[Change::put(&owed)]).await?;
        self.owed.entry(owed.origin.clone()).or_default().push(owed);
        Ok(())
    }
}
