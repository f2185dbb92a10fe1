//! Brings the stored state into line with the manifest, the server and the topic as they are now.

use std::{collections::BTreeMap, sync::Arc, time::Instant};

use rdkafka::{
    Message, Offset, TopicPartitionList,
    consumer::{BaseConsumer, Consumer},
    error::{KafkaError, RDKafkaErrorCode},
};
use syncline_crds::{Recovery, TablePattern, report::Problem};

use super::Session;
use crate::{
    log::{
        client::{self, Diagnosis, REQUEST_TIMEOUT},
        record::Envelope,
        state::{Action, Change, Entry, Feed, FollowUp, Need, Place},
    },
    reader::{
        Capture, Context,
        checkpoint::{Checkpoint, TableState, TableWork},
        copy::{Order, SNAPSHOT},
        output::{Output, journal},
        table::Table,
    },
    source::{
        Connector, Server, TableName,
        catalog::Catalog,
        start::{self, Gap, StartFrom},
    },
};

impl<'a> Session<'a> {
    pub fn open(context: &'a Context<'a>) -> Result<Self, Problem> {
        let Context { config, source, topics, .. } = context;
        let start_from: StartFrom = source.start_from.parse()?;
        let (server, mut connection) = Server::reach(Connector::of_source(config, source)?)?;
        if let Some(problem) =
            server.problems(&mut connection)?.into_iter().reduce(|a, b| Problem { message: format!("{a} {b}"), ..a })
        {
            return Err(problem);
        }
        // Only after the last reader is fenced is its checkpoint final.
        let mut output = Output::open(config, &source.name, topics)?;
        topics.state.sync()?;
        topics.state.is_owned_by(&config.pipeline)?;
        journal::finish(config, &topics.state, &source.name)?;
        let stored = topics.state.get::<Checkpoint>(&source.name)?;
        let checkpoint = match stored.clone() {
            Some(stored) => stored,
            None => Checkpoint {
                source: source.name.clone(),
                position: start_from.resolve(&server, &mut connection)?,
                unfinished: None,
                undecided: BTreeMap::new(),
                version: 0,
                partitions: topics.data.partitions,
                place: Place { topic_id: topics.data.id.clone(), offsets: Vec::new() },
                rows: Vec::new(),
                existing_rows_skipped: !start_from.copies_existing_rows(),
                recopies: Default::default(),
                watched: Default::default(),
            },
        };
        let is_covered = stored.is_some() && output.is_transactional;
        output.version = checkpoint.version.max(if is_covered { 0 } else { highest_version_in_topic(context)? });

        let server = Arc::new(server);
        let is_first = stored.is_none();
        let mut session = Self {
            context,
            capture: Capture(&config.pipeline.spec),
            catalog: Catalog::new(server.clone(), Some(connection)),
            replica: server.snapshot_replica(config, source)?.map(Arc::new),
            upstream: Default::default(),
            server,
            output,
            checkpoint,
            committed: (stored, Instant::now()),
            last_mail: Instant::now(),
            tables: stored_tables(context)?,
            ignored: Default::default(),
            parents: Default::default(),
            workshop: Default::default(),
            watches: Vec::new(),
            transaction: None,
            read_to: None,
            lookahead: Default::default(),
            last_ddl: None,
            copies: Default::default(),
            requests: Default::default(),
            progress: Default::default(),
            buffers: Default::default(),
            start_from,
        };
        session.begin_watches()?;
        let is_new_topic = session.follow_topic()?;
        let has_lost_position = !is_first && !session.is_finished() && !session.keep_position()?;
        session.follow_manifest(is_first, has_lost_position)?;
        session.feed_sinks(is_first, is_new_topic)?;
        session.take_manifest_recopies()?;
        session.look_upstream()?;
        session.find_parents();
        session.progress.start_from(&session.output);
        Ok(session)
    }

    /// True if the data topic has lost records that the checkpoint covers.
    fn follow_topic(&mut self) -> Result<bool, Problem> {
        let topics = self.context.topics;
        let ends = topics.broker.ends(&topics.name, topics.data.partitions)?;
        let place = &self.checkpoint.place;
        let is_lost = place.topic_id != topics.data.id
            || ends.iter().enumerate().any(|(partition, end)| *end < place.offset(partition));
        if is_lost {
            self.recover("TopicRecreated", format!("topic {} was re-created or has lost records", topics.name))?;
        } else if self.output.is_transactional {
            self.output.resume(place, &self.checkpoint.rows);
        } else {
            // A barrier must also lie beyond the records that no checkpoint covers.
            self.output.resume(&Place { offsets: ends, ..place.clone() }, &self.checkpoint.rows);
        }
        let (old, partitions) = (self.checkpoint.partitions, topics.data.partitions);
        if old != partitions {
            self.checkpoint.partitions = partitions;
            self.raise_barrier(Vec::new(), Action::Repartition { partitions })?;
            for name in self.table_names() {
                self.begin_epoch(&name);
            }
            self.announce(
                false,
                "Repartitioned",
                format!("topic {} went from {old} to {partitions} partitions", topics.name),
            );
        }
        Ok(is_lost)
    }

    /// False if the server can't go on from the position, so that the reader starts at the binlog's end instead.
    fn keep_position(&mut self) -> Result<bool, Problem> {
        let (server, position) = (self.server.clone(), self.checkpoint.position.clone());
        match start::gap(&server, self.catalog.connection()?, &position, self.checkpoint.published_gtids().as_ref())? {
            None => {
                self.checkpoint.position = start::carry_over(&server, self.catalog.connection()?, position)?;
                return Ok(true);
            }
            Some(Gap::Purged(cause)) => self.recover("BinlogPurged", cause)?,
            // This may be the wrong server, or a replica that has yet to catch up: only a person can tell.
            Some(Gap::Diverged(cause))
                if self.new_recopies().any(|it| it.tables.is_empty() && it.sinks.is_empty() && !it.dead_letters) =>
            {
                self.copy_everything("SourceDiverged", cause);
            }
            Some(Gap::Diverged(cause)) => {
                let message = format!(
                    "{cause}. Lead the address back to the right server or, to take this one as the truth, ask for a re-copy of \
                     every table (spec.recopy, or kubectl syncline recopy)"
                );
                return Err(Problem::stalled("SourceDiverged", message));
            }
        }
        self.checkpoint.position = start::present(&server, self.catalog.connection()?)?;
        (self.checkpoint.unfinished, self.checkpoint.undecided) = (None, BTreeMap::new());
        Ok(false)
    }

    fn recover(&mut self, reason: &str, cause: String) -> Result<(), Problem> {
        if self.capture.0.recovery == Recovery::Manual {
            return Err(Problem::stalled(
                reason,
                format!("{cause}. To re-copy every table, set spec.recovery to Automatic"),
            ));
        }
        self.copy_everything(reason, cause);
        Ok(())
    }

    fn copy_everything(&mut self, reason: &str, cause: String) {
        for table in self.tables.values_mut() {
            table.work.edit().start_over();
            table.owe_copy(reason);
        }
        self.watch_unlogged(None);
        self.announce(true, reason, format!("{cause}: every table is copied again"));
    }

    fn follow_manifest(&mut self, is_first: bool, has_lost_position: bool) -> Result<(), Problem> {
        for name in self.table_names() {
            let state = &self.tables[&name].state;
            match self.capture.entry(&name) {
                Some(entry) if entry.target(&name.database, &name.table) == state.target => {
                    if has_lost_position || !state.is_settled || entry.key != state.chosen_key {
                        self.tables
                            .entry(name.clone())
                            .and_modify(|table| table.state.edit().chosen_key.clone_from(&entry.key));
                        self.refresh(&name, true)?;
                    } else if let Some((_, definition)) = state.defined.clone().filter(|_| {
                        let layouts = Capture::layouts(self.context.config, &name);
                        entry.has_transform() || state.shape.is_some() || layouts.as_ref() != Ok(&state.layouts)
                    }) {
                        self.adopt(&name, definition)?;
                    }
                }
                // A table with another target is captured anew below.
                _ => self.release(&name),
            }
        }
        let first_copy = match is_first {
            true => {
                self.start_from.copies_existing_rows().then(|| Order { is_paced: false, ..Order::for_all(SNAPSHOT) })
            }
            false => Some(Order::for_all(SNAPSHOT)),
        };
        self.capture_new_tables(first_copy)
    }

    /// Starts to serve the sinks that the manifest has gained, and stops serving those that it has lost.
    fn feed_sinks(&mut self, is_first: bool, is_new_topic: bool) -> Result<(), Problem> {
        let (topics, sinks, source) = (self.context.topics, &self.capture.0.sinks, self.checkpoint.source.clone());
        let feeds = topics.state.list::<Feed>(&format!("{source}/"))?;
        for feed in feeds.iter().filter(|feed| sinks.iter().all(|sink| sink.name != feed.sink)) {
            self.output.change(Change::remove::<Feed>(&feed.id()));
        }
        for sink in sinks {
            let feed = feeds.iter().find(|feed| feed.sink == sink.name);
            if feed.is_some() && !is_new_topic {
                continue;
            }
            let start = Place {
                topic_id: topics.data.id.clone(),
                offsets: topics.broker.ends(&topics.name, topics.data.partitions)?,
            };
            let since =
                feed.map_or_else(|| if is_first { 0 } else { self.output.reserve_version() }, |feed| feed.since);
            self.output.change(Change::put(&Feed { source: source.clone(), sink: sink.name.clone(), start, since }));
            if feed.is_none() && !is_first {
                for table in self.tables.values_mut() {
                    table.work.edit().order(Order::for_sinks("SinkAdded", vec![sink.name.clone()]));
                }
            }
        }
        Ok(())
    }

    fn new_recopies(&self) -> impl Iterator<Item = &'a syncline_crds::Recopy> {
        self.capture.0.recopy.iter().filter(|recopy| !self.checkpoint.recopies.contains(&recopy.id))
    }

    fn take_manifest_recopies(&mut self) -> Result<(), Problem> {
        for recopy in self.new_recopies().collect::<Vec<_>>() {
            let patterns: Vec<_> = recopy.tables.iter().filter_map(|text| TablePattern::parse(text)).collect();
            let is_named = |name: &TableName| {
                recopy.tables.is_empty() || patterns.iter().any(|it| it.matches(&name.database, &name.table))
            };
            if recopy.dead_letters {
                let is_meant = |it: &FollowUp| {
                    (it.need, &it.origin.source) == (Need::DeadLetters, &self.checkpoint.source)
                        && (recopy.sinks.is_empty() || recopy.sinks.contains(&it.sink))
                        && is_named(&TableName::new(&it.origin.database, &it.origin.table))
                };
                let letters = self.context.topics.state.list::<FollowUp>("")?.into_iter().filter(is_meant);
                letters.flat_map(FollowUp::into_requests).for_each(|change| self.output.change(change));
                continue;
            }
            let mut count = 0;
            for (_, table) in self.tables.iter_mut().filter(|(name, _)| is_named(name)) {
                table.work.edit().order(Order::for_sinks("Requested", recopy.sinks.clone()));
                count += 1;
            }
            self.announce(
                count == 0,
                "RecopyStarted",
                format!("re-copy {} covers {count} of this source's tables", recopy.id),
            );
        }
        self.checkpoint.recopies = self.capture.0.recopy.iter().map(|recopy| recopy.id.clone()).collect();
        Ok(())
    }
}

fn stored_tables(context: &Context<'_>) -> Result<BTreeMap<TableName, Table>, Problem> {
    let state = &context.topics.state;
    let table = |stored: TableState| {
        let work = state.get::<TableWork>(&stored.id())?.map(|it| it.work).unwrap_or_default();
        Ok((TableName::new(&stored.origin.database, &stored.origin.table), Table::new(stored, work)))
    };
    state.list::<TableState>(&format!("{}/", context.source.name))?.into_iter().map(table).collect()
}

/// With the state topic lost and the clock set back, only the data topic's last records show how high versions were.
fn highest_version_in_topic(context: &Context<'_>) -> Result<u64, Problem> {
    /// Enough to reach past transaction markers.
    const TAIL: i64 = 16;
    let topics = context.topics;
    let mut tails = TopicPartitionList::new();
    let diagnosis = Diagnosis::new(context.config);
    let explain = |error| diagnosis.explain(&format!("read topic {}", topics.name), &error);
    for (partition, end) in
        topics.broker.ends(&topics.name, topics.data.partitions)?.into_iter().enumerate().filter(|(_, end)| *end > 0)
    {
        tails
            .add_partition_offset(&topics.name, partition as i32, Offset::Offset((end - TAIL).max(0)))
            .map_err(explain)?;
    }
    let (mut unfinished, mut highest) = (tails.count(), 0);
    if unfinished == 0 {
        return Ok(0);
    }
    let mut settings = client::loose_consumer_settings(context.config)?;
    settings.set("isolation.level", "read_uncommitted").set("fetch.wait.max.ms", "10");
    let consumer: BaseConsumer<_> = client::create(context.config, &settings, diagnosis.clone())?;
    consumer.assign(&tails).map_err(explain)?;
    let deadline = Instant::now() + REQUEST_TIMEOUT;
    let mut ended = std::collections::HashSet::new();
    while unfinished > 0 && Instant::now() < deadline {
        match consumer.poll(REQUEST_TIMEOUT) {
            Some(Ok(message)) => {
                let envelope = Envelope::parse(message.payload().unwrap_or_default());
                highest = highest.max(envelope.map_or(0, |envelope| envelope.stamp.version));
            }
            Some(Err(KafkaError::PartitionEOF(partition))) => unfinished -= usize::from(ended.insert(partition)),
            // It has no use for its group.
            Some(Err(KafkaError::MessageConsumption(RDKafkaErrorCode::GroupAuthorizationFailed))) => {}
            Some(Err(error)) => return Err(explain(error)),
            None => {}
        }
    }
    Ok(highest)
}
