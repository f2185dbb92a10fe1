//! Creates, claims, grows and deletes a pipeline's topics. One that already exists is used as it is.

use std::{collections::BTreeMap, sync::Arc};

use backon::{BlockingRetryable, ConstantBuilder};
use futures::executor::block_on;
use rdkafka::{
    admin::{AdminClient, AdminOptions, NewPartitions, NewTopic, ResourceSpecifier, TopicReplication, TopicResult},
    error::{KafkaError, KafkaResult, RDKafkaErrorCode},
};
use syncline_crds::{SyncPipeline, report::Problem};

use crate::{
    config::Config,
    log::{
        Broker, TopicInfo,
        client::{self, Diagnosis, REQUEST_TIMEOUT},
        state::{Change, Owner, StateView, StateWriter},
    },
};

/// Small segments get compacted soon, and every pod reads the whole topic when it starts.
const STATE_TOPIC_SETTINGS: [(&str, &str); 5] = [
    ("cleanup.policy", "compact"),
    ("segment.bytes", "4194304"),
    ("segment.ms", "3600000"),
    ("min.cleanable.dirty.ratio", "0.1"),
    ("max.message.bytes", "4194304"),
];

pub(super) struct Topics {
    pub broker: Arc<Broker>,
    pub state: StateView,
    pub name: String,
    pub data: TopicInfo,
    pub max_message_bytes: usize,
    pub retention_seconds: Option<u64>,
    /// Something wrong that does not keep rows from flowing.
    pub standing_problem: Option<Problem>,
}

impl Topics {
    pub fn provide(config: &Config) -> Result<Self, Problem> {
        let (pipeline, admin) = (&config.pipeline, Admin::new(config)?);
        let state_settings = STATE_TOPIC_SETTINGS.iter().map(|(name, value)| (name.to_string(), value.to_string()));
        admin.ensure(&pipeline.state_topic(), 1, state_settings.collect())?;
        admin.check_state_topic()?;
        let state = StateView::open_as_far_as_owner(config, admin.broker.clone())?;
        if !state.is_owned_by(pipeline)? {
            StateWriter::new(config)?.write_blocking(&[Change::put(&Owner { pipeline: pipeline.identity() })])?;
            // Another pipeline may have claimed them at the same moment.
            state.sync()?;
            state.is_owned_by(pipeline)?;
        }

        let (name, kafka) = (pipeline.topic(), &pipeline.spec.kafka);
        let defaults =
            [("retention.ms", kafka.retention.0.as_millis().to_string()), ("cleanup.policy", "delete".into())];
        let settings =
            defaults.into_iter().map(|(name, value)| (name.to_owned(), value)).chain(kafka.topic_config.clone());
        let mut data = admin.ensure(&name, pipeline.initial_partitions(), settings.collect())?;
        let standing_problem = match kafka.partitions {
            Some(wanted) if wanted > data.partitions => admin.grow(&name, wanted).map(|grown| data = grown).err(),
            Some(wanted) if wanted < data.partitions => Some(cannot_shrink(&name, data.partitions, wanted)),
            _ => None,
        };
        let max_message_bytes = admin.setting(&name, "max.message.bytes")?.parse().unwrap_or(1 << 20);
        let retention_seconds = admin.setting(&name, "retention.ms")?.parse().ok().map(|millis: u64| millis / 1000);
        for topic in pipeline.spec.sinks.iter().filter_map(|sink| pipeline.dead_letter_topic(sink)) {
            admin.ensure(&topic, 1, [("retention.ms".into(), kafka.retention.0.as_millis().to_string())].into())?;
        }
        Ok(Self { broker: admin.broker, state, name, data, max_message_bytes, retention_seconds, standing_problem })
    }

    pub fn are_unchanged(&self) -> Result<bool, Problem> {
        match self.state.check_same_topic() {
            Err(problem) if problem.reason == "StateLost" => Ok(false),
            checked => checked.and_then(|()| Ok(self.broker.describe(&self.name)?.as_ref() == Some(&self.data))),
        }
    }
}

fn cannot_shrink(topic: &str, live: u32, wanted: u32) -> Problem {
    let message = format!(
        "topic {topic} has {live} partitions and spec.kafka.partitions asks for {wanted}, but Kafka can't remove a partition: set it to {live}"
    );
    Problem::stalled("PartitionsCannotShrink", message)
}

/// What stands in the way of using the topics. Changes nothing.
pub fn check(config: &Config) -> Result<(), Problem> {
    let (pipeline, admin) = (&config.pipeline, Admin::new(config)?);
    if admin.broker.describe(&pipeline.state_topic())?.is_some() {
        admin.check_state_topic()?;
        StateView::open(config, admin.broker.clone())?.is_owned_by(pipeline)?;
    }
    match (admin.broker.describe(&pipeline.topic())?, pipeline.spec.kafka.partitions) {
        (Some(live), Some(wanted)) if wanted < live.partitions => {
            Err(cannot_shrink(&pipeline.topic(), live.partitions, wanted))
        }
        (Some(_), _) => Ok(()),
        (None, _) => admin.create(
            &pipeline.topic(),
            pipeline.initial_partitions(),
            pipeline.spec.kafka.topic_config.clone(),
            true,
        ),
    }
}

/// Deletes the topics and consumer groups, unless they are another pipeline's.
pub fn delete(config: &Config) -> Result<(), Problem> {
    let (pipeline, admin) = (&config.pipeline, Admin::new(config)?);
    if admin.broker.describe(&pipeline.state_topic())?.is_none() {
        return Ok(());
    }
    match StateView::open(config, admin.broker.clone())?.is_owned_by(pipeline) {
        Err(problem) if problem.reason == "TopicOwned" => return Ok(()),
        owned => owned?,
    };
    for group in pipeline.spec.sinks.iter().map(|sink| pipeline.consumer_group(&sink.name)) {
        // A group that still has members loses its offsets with the topic, and then goes by itself.
        let results = block_on(admin.client.delete_groups(&[&group], &options()));
        admin.explain(
            &format!("delete group {group}"),
            results,
            &[RDKafkaErrorCode::GroupIdNotFound, RDKafkaErrorCode::NonEmptyGroup],
        )?;
    }
    // The claim goes last, so that a second try still knows whose the data topic is.
    for topic in [pipeline.topic(), pipeline.state_topic()] {
        let results = block_on(admin.client.delete_topics(&[&topic], &options()));
        admin.explain(&format!("delete topic {topic}"), results, &[RDKafkaErrorCode::UnknownTopicOrPartition])?;
    }
    Ok(())
}

struct Admin<'a> {
    pipeline: &'a SyncPipeline,
    broker: Arc<Broker>,
    client: AdminClient<Diagnosis>,
}

impl<'a> Admin<'a> {
    fn new(config: &'a Config) -> Result<Self, Problem> {
        let client = client::create(config, &client::settings(config)?, Diagnosis::new(config))?;
        Ok(Self { pipeline: &config.pipeline, broker: Arc::new(Broker::new(config)?), client })
    }

    fn ensure(&self, topic: &str, partitions: u32, settings: BTreeMap<String, String>) -> Result<TopicInfo, Problem> {
        match self.broker.describe(topic)? {
            Some(existing) => Ok(existing),
            None => self.create(topic, partitions, settings, false).and_then(|()| self.await_partitions(topic, 1)),
        }
    }

    fn create(
        &self,
        topic: &str,
        partitions: u32,
        mut settings: BTreeMap<String, String>,
        is_trial: bool,
    ) -> Result<(), Problem> {
        let replicas = match self.pipeline.spec.kafka.replication_factor {
            Some(replicas) => replicas.into(),
            None => self.broker.broker_count(topic)?.clamp(1, 3) as i32,
        };
        // With three copies, a write needs two: it survives one broker's loss, and goes on without that broker.
        settings.entry("min.insync.replicas".into()).or_insert_with(|| if replicas >= 3 { "2" } else { "1" }.into());
        let new = NewTopic::new(topic, partitions as i32, TopicReplication::Fixed(replicas));
        let new = settings.iter().fold(new, |new, (name, value)| new.set(name, value));
        let results = block_on(self.client.create_topics([&new], &options().validate_only(is_trial)));
        self.explain(&format!("create topic {topic}"), results, &[RDKafkaErrorCode::TopicAlreadyExists])
    }

    fn grow(&self, topic: &str, partitions: u32) -> Result<TopicInfo, Problem> {
        let results =
            block_on(self.client.create_partitions([&NewPartitions::new(topic, partitions as usize)], &options()));
        // Another source's reader may have been first.
        self.explain(
            &format!("grow topic {topic} to {partitions} partitions"),
            results,
            &[RDKafkaErrorCode::InvalidPartitions],
        )?;
        self.await_partitions(topic, partitions)
    }

    /// Brokers learn of a change a moment after the controller has made it.
    fn await_partitions(&self, topic: &str, partitions: u32) -> Result<TopicInfo, Problem> {
        let not_yet = || {
            Problem::transient("TopicMissing", format!("the brokers do not yet have topic {topic} as it was asked for"))
        };
        let attempt = || {
            let info = self.broker.describe(topic)?.filter(|info| info.partitions >= partitions).ok_or_else(not_yet)?;
            self.broker.ends(topic, info.partitions).map(|_| info).map_err(|_| not_yet())
        };
        let backoff = ConstantBuilder::new().with_delay(std::time::Duration::from_millis(50)).with_max_times(200);
        attempt.retry(backoff).sleep(std::thread::sleep).when(|problem| problem.reason == "TopicMissing").call()
    }

    fn check_state_topic(&self) -> Result<(), Problem> {
        let topic = self.pipeline.state_topic();
        match self.setting(&topic, "cleanup.policy")?.as_str() {
            "compact" => Ok(()),
            policy => Err(Problem::stalled(
                "StateTopicUnsafe",
                format!(
                    "topic {topic} has cleanup.policy={policy}, under which Kafka would delete the checkpoint: set it to compact"
                ),
            )),
        }
    }

    fn setting(&self, topic: &str, name: &str) -> Result<String, Problem> {
        let explain =
            |error| self.client.inner().context().explain(&format!("read the settings of topic {topic}"), &error);
        let described =
            block_on(self.client.describe_configs([&ResourceSpecifier::Topic(topic)], &options())).map_err(explain)?;
        let value = described.into_iter().flatten().find_map(|settings| settings.get(name)?.value.clone());
        value.ok_or_else(|| {
            Problem::transient(
                "KafkaFailed",
                format!("Kafka gave no {name} for topic {topic}: check its DescribeConfigs ACL"),
            )
        })
    }

    fn explain(
        &self,
        action: &str,
        results: KafkaResult<Vec<TopicResult>>,
        harmless: &[RDKafkaErrorCode],
    ) -> Result<(), Problem> {
        use RDKafkaErrorCode as Code;
        let explain = |error| self.client.inner().context().explain(action, &error);
        match results.map_err(explain)?.into_iter().filter_map(Result::err).find(|(_, code)| !harmless.contains(code)) {
            None => Ok(()),
            Some((
                _,
                code @ (Code::InvalidReplicationFactor
                | Code::InvalidConfig
                | Code::PolicyViolation
                | Code::InvalidTopic),
            )) => {
                let message = format!(
                    "Kafka refuses to {action}: {code}. Check spec.kafka's topic, replicationFactor and topicConfig"
                );
                Err(Problem::stalled("TopicRefused", message))
            }
            Some((_, code)) => Err(explain(KafkaError::AdminOp(code))),
        }
    }
}

fn options() -> AdminOptions {
    AdminOptions::new().request_timeout(Some(REQUEST_TIMEOUT)).operation_timeout(Some(REQUEST_TIMEOUT / 2))
}
