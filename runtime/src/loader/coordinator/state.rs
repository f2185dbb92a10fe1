//! The state topic as one pass sees it, with what that pass has written since, and what the manifest says of the sink.

use std::collections::{BTreeMap, BTreeSet};

use syncline_crds::{SchemaChanges, report::Problem};

use crate::{
    loader::context::LoaderContext,
    model::Origin,
    sink::{Capabilities, SinkEpoch, Target},
    state::{
        Action, Barrier, Concern, Current, Decoded, Done, Epoch, FollowUp, Leftover, Outgoing, PendingRecopy, Prepared,
        Presence, Removal, RemovedSource, RoutedTarget, Subscription, TableReads, WantedTarget,
    },
};

#[derive(Default)]
pub struct SinkState {
    pub spec: syncline_crds::Sink,
    pub can: Capabilities,
    pub topic_id: String,
    pub schema_changes: SchemaChanges,
    pub approvals: Vec<String>,
    pub max_unapproved_rows: u64,
    revisions: Option<[i64; 10]>,
    /// In order of number.
    pub epochs: BTreeMap<Origin, Vec<SinkEpoch>>,
    /// Of the captured tables that this sink takes.
    pub current: BTreeMap<Origin, u64>,
    /// By source, the version from which it serves this sink.
    pub since: BTreeMap<String, u64>,
    /// Those for this sink that it has not done, in order of id.
    pub barriers: Vec<Barrier>,
    pub prepared: BTreeMap<Origin, Prepared>,
    pub recopies: BTreeMap<Origin, Vec<PendingRecopy>>,
    pub routed: BTreeMap<Origin, Vec<RoutedTarget>>,
    pub wanted: Vec<WantedTarget>,
    /// The tables that a reader is copying for this sink.
    copying: BTreeSet<Origin>,
    /// By target, as the manifest gives it.
    places: BTreeMap<String, Place>,
    /// Those targets, by their name in the store in lower case. A store can be set to ignore case.
    targets_by_name: BTreeMap<String, BTreeSet<String>>,
    /// By a routed target's name, the tables that may have it.
    routed_by_name: BTreeMap<String, BTreeSet<Origin>>,
    /// By table, the positions of its barriers.
    barriers_by_table: BTreeMap<Option<Origin>, Vec<usize>>,
    decoded: DecodedKinds,
}

/// The tables that have ever had a target, and all the columns that they have brought there.
#[derive(Default)]
struct Place {
    origins: BTreeSet<Origin>,
    columns: BTreeSet<String>,
}

/// The kinds that can have an entry for each table.
#[derive(Default)]
struct DecodedKinds {
    epochs: Decoded<Epoch>,
    current: Decoded<Current>,
    reads: Decoded<TableReads>,
    done: Decoded<Done>,
    barriers: Decoded<Barrier>,
    prepared: Decoded<Prepared>,
    routed: Decoded<RoutedTarget>,
    recopies: Decoded<PendingRecopy>,
}

fn revisions(context: &LoaderContext) -> [i64; 10] {
    let state = &context.state;
    [
        state.revision::<Epoch>(),
        state.revision::<Current>(),
        state.revision::<Subscription>(),
        state.revision::<Barrier>(),
        state.revision::<Prepared>(),
        state.revision::<PendingRecopy>(),
        state.revision::<WantedTarget>(),
        state.revision::<FollowUp>(),
        state.revision::<RemovedSource>(),
        // While there are any of these, the coordinator comes back at its own pace.
        [Concern::Vacated, Concern::LateWrite]
            .iter()
            .fold(0, |bits, concern| bits * 2 + i64::from(state.count::<Removal>(&concern.prefix(context.name())) > 0)),
    ]
}

pub fn grouped<K: Ord, T>(items: impl IntoIterator<Item = T>, key: impl Fn(&T) -> K) -> BTreeMap<K, Vec<T>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    items.into_iter().for_each(|item| groups.entry(key(&item)).or_default().push(item));
    groups
}

impl SinkState {
    pub fn new(context: &LoaderContext) -> Self {
        let pipeline = &context.config.pipeline.spec;
        Self {
            spec: context.spec.clone(),
            can: context.sink.can,
            topic_id: context.topic_id.clone(),
            schema_changes: pipeline.schema_changes,
            approvals: pipeline.approvals.clone(),
            max_unapproved_rows: pipeline.sweep.max_unapproved_rows,
            ..Self::default()
        }
    }

    pub fn is_outdated(&self, context: &LoaderContext) -> bool {
        self.revisions != Some(revisions(context))
    }

    pub fn load(&mut self, context: &LoaderContext) -> Result<(), Problem> {
        let (view, now, sink) = (&context.state, revisions(context), context.name());
        let own = format!("{sink}/");
        self.revisions = None;
        if self.decoded.epochs.refresh(view, "")? {
            let known = std::mem::take(&mut self.epochs).into_values().flatten();
            let mut known: BTreeMap<_, _> = known.map(|epoch| ((epoch.number, epoch.origin.clone()), epoch)).collect();
            let epochs = self.decoded.epochs.entries().map(|epoch| {
                let same = known.remove(&(epoch.number, epoch.origin.clone()));
                same.unwrap_or_else(|| SinkEpoch::new(epoch.clone(), &self.spec))
            });
            self.epochs = grouped(epochs, |epoch| epoch.origin.clone());
            self.epochs.values_mut().for_each(|epochs| epochs.sort_by_key(|epoch| epoch.number));
            self.index_epochs();
        }
        // The view may have stood in the middle of a transaction. What came with those epochs is there after this.
        view.sync()?;
        self.decoded.current.refresh(view, "")?;
        let removed = view.list::<RemovedSource>("")?;
        let is_taken = |Current { origin, epoch }: &&Current| {
            removed.iter().all(|mark| mark.source != origin.source)
                && self.epoch(origin, *epoch).is_none_or(|epoch| !epoch.layout.skipped)
        };
        let current = self.decoded.current.entries().filter(is_taken);
        self.current = current.map(|table| (table.origin.clone(), table.epoch)).collect();
        // Before the barriers: a copy that ends in between has its sweep among those.
        let is_copied = |table: &&TableReads| {
            let mut tasks = table.reads.copy.iter().map(|copy| &copy.task).chain(&table.reads.next);
            tasks.any(|task| task.sinks.is_empty() || task.sinks.contains(&self.spec.name))
        };
        self.copying = self.decoded.reads.list(view, "")?.filter(is_copied).map(|table| table.origin.clone()).collect();
        let subscriptions = context.subscriptions()?;
        let done = self.decoded.done.list(view, "")?.filter(|done| done.sink == sink);
        let done: BTreeSet<_> = done.map(|done| (done.barrier, &done.source)).collect();
        let is_open = |barrier: &&Barrier| {
            subscriptions.iter().any(|subscription| barrier.is_for(subscription))
                && !done.contains(&(barrier.id, &barrier.source))
        };
        self.barriers = self.decoded.barriers.list(view, "")?.filter(is_open).cloned().collect();
        self.index_barriers();
        self.since = subscriptions.into_iter().map(|Subscription { source, since, .. }| (source, since)).collect();
        let prepared = self.decoded.prepared.list(view, &own)?;
        self.prepared = prepared.map(|entry| (entry.origin.clone(), entry.clone())).collect();
        (self.routed, self.routed_by_name) = Default::default();
        Vec::from_iter(self.decoded.routed.list(view, &own)?.cloned()).into_iter().for_each(|one| self.set_routed(one));
        self.wanted = context.entries()?;
        self.load_recopies(context)?;
        self.revisions = Some(now);
        Ok(())
    }

    pub fn load_recopies(&mut self, context: &LoaderContext) -> Result<(), Problem> {
        let recopies = self.decoded.recopies.list(&context.state, &format!("{}/", context.name()))?;
        self.recopies = grouped(recopies.cloned(), |recopy| recopy.origin.clone());
        Ok(())
    }

    /// Follows any change to `epochs`.
    pub fn index_epochs(&mut self) {
        (self.places, self.targets_by_name) = Default::default();
        for epoch in self.epochs.values().flatten() {
            let place = self.places.entry(epoch.target.clone()).or_default();
            place.origins.insert(epoch.origin.clone());
            place.columns.extend(epoch.schema.columns.iter().map(|column| column.name.clone()));
        }
        for target in self.places.keys() {
            self.targets_by_name.entry((self.can.name_of)(target).to_lowercase()).or_default().insert(target.clone());
        }
    }

    /// Follows any change to `barriers`.
    pub fn index_barriers(&mut self) {
        self.barriers.sort_by_key(|barrier| barrier.id);
        let table = |position: &usize| self.barriers[*position].action.subject().map(|(origin, _)| origin.clone());
        self.barriers_by_table = grouped(0..self.barriers.len(), table);
    }

    /// In order, those that are about this table, or about none.
    pub fn barriers_of(&self, origin: Option<&Origin>) -> impl Iterator<Item = &Barrier> + use<'_> {
        self.barriers_by_table.get(&origin.cloned()).into_iter().flatten().map(|position| &self.barriers[*position])
    }

    /// The manifest's targets that may have this name in the store.
    pub fn targets_named(&self, name: &str) -> impl Iterator<Item = &String> + use<'_> {
        self.targets_by_name.get(&name.to_lowercase()).into_iter().flatten()
    }

    fn origins_in(&self, target: &str) -> impl Iterator<Item = &Origin> + use<'_> {
        self.places.get(target).into_iter().flat_map(|place| &place.origins)
    }

    pub fn mirrors(&self) -> bool {
        self.schema_changes == SchemaChanges::Mirror
    }

    pub fn is_approved(&self, id: &str) -> bool {
        self.approvals.iter().any(|approved| approved == id)
    }

    pub fn epoch(&self, origin: &Origin, number: u64) -> Option<&SinkEpoch> {
        self.epochs.get(origin)?.iter().find(|epoch| epoch.number == number)
    }

    pub fn current_epoch(&self, origin: &Origin) -> Option<&SinkEpoch> {
        self.epoch(origin, *self.current.get(origin)?)
    }

    /// The epoch that the table's targets can take, unless it has none any more.
    pub fn prepared_epoch(&self, origin: &Origin) -> Option<&SinkEpoch> {
        self.epoch(origin, self.prepared.get(origin).filter(|prepared| !prepared.retired)?.epoch)
    }

    /// The table's present epoch, once that is prepared.
    pub fn settled_epoch(&self, origin: &Origin) -> Option<&SinkEpoch> {
        self.current_epoch(origin).filter(|epoch| self.holder(epoch).is_some_and(|held| held.epoch == epoch.number))
    }

    /// Whether the epoch's target has yet to get the end of a whole copy, of this table or of another that it holds.
    pub fn is_filling(&self, epoch: &SinkEpoch) -> bool {
        let sharing = epoch.merged.then(|| self.writers_of(&epoch.target)).into_iter().flatten();
        [&epoch.origin].into_iter().chain(sharing.map(|other| &other.origin)).any(|origin| {
            self.copying.contains(origin)
                || !self.recopies_of(origin).is_empty()
                || self.barriers_of(Some(origin)).any(|barrier| matches!(barrier.action, Action::Sweep { .. }))
        })
    }

    pub fn recopies_of(&self, origin: &Origin) -> &[PendingRecopy] {
        self.recopies.get(origin).map_or(&[], Vec::as_slice)
    }

    pub fn is_stopped(&self, origin: &Origin) -> bool {
        self.recopies_of(origin).iter().any(PendingRecopy::is_stopped)
    }

    /// The origins whose rows go to this target.
    pub fn users_of<'a>(&'a self, target: &'a str) -> impl Iterator<Item = &'a Prepared> {
        let entries = self.origins_in(target).filter_map(|origin| self.prepared.get(origin));
        entries.filter(move |prepared| !prepared.retired && prepared.target == target)
    }

    /// The present epochs of the captured tables whose rows go to this target.
    pub fn writers_of<'a>(&'a self, target: &'a str) -> impl Iterator<Item = &'a SinkEpoch> {
        self.origins_in(target)
            .filter_map(|origin| self.current_epoch(origin))
            .filter(move |epoch| epoch.target == target)
    }

    /// The origin's entry, if its rows still go to this epoch's target.
    pub fn holder(&self, epoch: &SinkEpoch) -> Option<&Prepared> {
        self.prepared.get(&epoch.origin).filter(|prepared| !prepared.retired && prepared.target == epoch.target)
    }

    pub fn routed_of(&self, origin: &Origin) -> &[RoutedTarget] {
        self.routed.get(origin).map_or(&[], Vec::as_slice)
    }

    /// Of every table.
    pub fn routed_named<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a RoutedTarget> {
        let origins = self.routed_by_name.get(name).into_iter().flatten();
        origins.flat_map(|origin| self.routed_of(origin)).filter(move |routed| routed.name == name)
    }

    pub fn set_routed(&mut self, routed: RoutedTarget) {
        self.routed_by_name.entry(routed.name.clone()).or_default().insert(routed.origin.clone());
        let all = self.routed.entry(routed.origin.clone()).or_default();
        all.retain(|old| old.name != routed.name);
        all.push(routed);
    }

    pub fn routed_in<'a>(&'a self, epoch: &'a SinkEpoch) -> impl Iterator<Item = &'a RoutedTarget> {
        self.routed_of(&epoch.origin).iter().filter(|routed| routed.template == epoch.target)
    }

    /// For a routed table, one that stands for all of its targets.
    pub fn target(&self, epoch: &SinkEpoch) -> Target {
        let epochs = self.epochs.get(&epoch.origin).into_iter().flatten().filter(|other| other.target == epoch.target);
        let merged =
            self.places.get(&epoch.target).filter(|_| epoch.merged).into_iter().flat_map(|place| &place.columns);
        let columns = epochs.flat_map(|other| &other.schema.columns).map(|column| &column.name).chain(merged);
        Target {
            info: self.holder(epoch).map(|prepared| prepared.info.clone()).unwrap_or_default(),
            own_columns: BTreeSet::from_iter(columns).into_iter().cloned().collect(),
            ..Target::new(&self.can, epoch)
        }
    }

    /// All of the epoch's targets that exist.
    pub fn targets(&self, epoch: &SinkEpoch) -> Vec<Target> {
        let (whole, ready) = (self.target(epoch), self.routed_in(epoch).filter(|one| one.presence == Presence::Ready));
        if epoch.is_routed() { ready.map(|routed| whole.named(&routed.name)).collect() } else { vec![whole] }
    }

    /// While the epoch's targets are a rebuild: those that are kept current meanwhile, and the epoch as they have it.
    pub fn outgoing(&self, epoch: &SinkEpoch) -> Option<(&Outgoing, SinkEpoch)> {
        let outgoing = self.holder(epoch)?.kept_outgoing()?;
        Some((outgoing, epoch.in_outgoing(&self.spec, outgoing)?))
    }

    pub fn outgoing_targets(&self, epoch: &SinkEpoch) -> Vec<Target> {
        self.outgoing(epoch)
            .map(|(outgoing, epoch)| Target::of_outgoing(&self.can, outgoing, &epoch))
            .unwrap_or_default()
    }

    /// Wherever the epoch's rows are written.
    pub fn written_targets(&self, epoch: &SinkEpoch) -> Vec<Target> {
        self.targets(epoch).into_iter().chain(self.outgoing_targets(epoch)).collect()
    }

    /// All that the table has written to its prepared targets below that version.
    pub fn leftover(&self, prepared: &Prepared, older_than: u64) -> Leftover {
        Leftover::new(prepared, self.routed_of(&prepared.origin), older_than)
    }
}
