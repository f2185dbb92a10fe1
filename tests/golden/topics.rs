//! A pipeline's two topics and its consumer groups, read and written byte for byte.

use std::{
    collections::BTreeSet,
    io::{Read, Write},
    net::TcpStream,
    time::Duration,
};

use anyhow::{Context, Result, anyhow, ensure};
use rdkafka::{
    Message as _, Offset, TopicPartitionList,
    consumer::{BaseConsumer, CommitMode, Consumer},
    error::KafkaError,
    message::{Header, Headers, OwnedHeaders, OwnedMessage},
    producer::{FutureProducer, FutureRecord, Producer},
};
use serde::{Deserialize, Serialize};
use syncline_tests::{Kafka, PATIENCE, background, stack::kafka::REQUEST_TIMEOUT, wait_until};

pub const PARTITIONS: i32 = 2;

/// A record of the data topic.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Message {
    pub partition: i32,
    pub offset: i64,
    pub headers: Vec<(String, String)>,
    pub key: String,
    pub value: String,
}

/// A record of the state topic.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Entry {
    pub key: String,
    pub value: Option<String>,
}

pub struct Topics {
    pub kafka: &'static Kafka,
    /// The pipeline's, and its data topic's.
    name: String,
    state: String,
}

impl Topics {
    pub fn create(kafka: &'static Kafka, name: &str) -> Result<Self> {
        let state = format!("{name}-state");
        // Small, so that a record in parts can be small too.
        kafka.create_topic(name, PARTITIONS, &[("max.message.bytes", "16384")])?;
        kafka.create_topic(&state, 1, &[("cleanup.policy", "compact")])?;
        Ok(Self { kafka, name: name.to_owned(), state })
    }

    /// The client library has no safe call for it, so this sends a Metadata request of version 10 by itself.
    pub fn data_topic_id(&self) -> Result<String> {
        let name = [&[self.name.len() as u8 + 1], self.name.as_bytes()].concat();
        let header = [0, 3, 0, 10, 0, 0, 0, 0, 0, 0, 0];
        let request = [&header[..], &[2], &[0; 16], &name, &[0; 5]].concat();
        let mut broker = TcpStream::connect(&self.kafka.bootstrap_servers)?;
        broker.write_all(&[&(request.len() as u32).to_be_bytes()[..], &request].concat())?;
        let mut length = [0; 4];
        broker.read_exact(&mut length)?;
        let mut answer = vec![0; u32::from_be_bytes(length) as usize];
        broker.read_exact(&mut answer)?;
        // The id follows the name.
        let start = memchr::memmem::find(&answer, &name).context("the broker does not know the topic")? + name.len();
        Ok(hex::encode(&answer[start..start + 16]))
    }

    pub fn records(&self) -> Result<Vec<Message>> {
        let messages = (0..PARTITIONS).map(|partition| self.read(&self.name, partition)).collect::<Result<Vec<_>>>()?;
        let record = |message: &OwnedMessage| Message {
            partition: message.partition(),
            offset: message.offset(),
            headers: message.headers().map_or_else(Vec::new, |headers| {
                headers.iter().map(|header| (header.key.into(), text(header.value).unwrap_or_default())).collect()
            }),
            key: text(message.key()).unwrap_or_default(),
            value: text(message.payload()).unwrap_or_default(),
        };
        Ok(messages.iter().flatten().map(record).collect())
    }

    pub fn state_log(&self) -> Result<Vec<Entry>> {
        let entry = |message: &OwnedMessage| Entry {
            key: text(message.key()).unwrap_or_default(),
            value: text(message.payload()),
        };
        Ok(self.read(&self.state, 0)?.iter().map(entry).collect())
    }

    pub fn live_state(&self) -> Result<Vec<Entry>> {
        self.state_log().map(compacted)
    }

    pub fn live_keys(&self, prefix: &str) -> Result<BTreeSet<String>> {
        Ok(self.live_state()?.into_iter().map(|entry| entry.key).filter(|key| key.starts_with(prefix)).collect())
    }

    pub fn ensure_no_work(&self) -> Result<()> {
        let mut keys = self.live_keys("")?;
        keys.retain(|key| ["work/", "barrier/", "owed/", "request/"].iter().any(|kind| key.starts_with(kind)));
        ensure!(keys.is_empty(), "{keys:?} remain");
        Ok(())
    }

    fn read(&self, topic: &str, partition: i32) -> Result<Vec<OwnedMessage>> {
        let (consumer, mut start) = (self.consumer("reader")?, TopicPartitionList::new());
        start.add_partition_offset(topic, partition, Offset::Offset(0))?;
        consumer.assign(&start)?;
        let mut messages = Vec::new();
        loop {
            match consumer.poll(PATIENCE).with_context(|| format!("topic {topic} is silent"))? {
                Err(KafkaError::PartitionEOF(_)) => return Ok(messages),
                message => messages.push(message?.detach()),
            }
        }
    }

    /// Gives each record its old offset, which the state refers to, by ending a transaction at each gap.
    pub fn restore(&self, records: &[Message], state: &[Entry]) -> Result<()> {
        let mut settings = self.kafka.client_config();
        let producer: FutureProducer = settings.set("transactional.id", &self.name).set("linger.ms", "0").create()?;
        producer.init_transactions(REQUEST_TIMEOUT)?;
        let send = |record: FutureRecord<str, str>| {
            let delivery = background().block_on(producer.send(record, Duration::ZERO));
            delivery.map(|delivery| delivery.offset).map_err(|(error, _)| anyhow!(error))
        };
        for run in records.chunk_by(|last, next| (last.partition, last.offset + 1) == (next.partition, next.offset)) {
            producer.begin_transaction()?;
            for Message { partition, offset, headers, key, value } in run {
                let headers = headers
                    .iter()
                    .fold(OwnedHeaders::new(), |all, (key, value)| all.insert(Header { key, value: Some(value) }));
                let record = FutureRecord::to(&self.name).partition(*partition).headers(headers);
                let written = send(record.key(key.as_str()).payload(value.as_str()))?;
                ensure!(written == *offset, "record {key} got offset {written}, and not {offset}");
            }
            producer.commit_transaction(REQUEST_TIMEOUT)?;
        }
        producer.begin_transaction()?;
        for Entry { key, value } in state {
            send(FutureRecord { payload: value.as_deref(), ..FutureRecord::to(&self.state).key(key.as_str()) })?;
        }
        Ok(producer.commit_transaction(REQUEST_TIMEOUT)?)
    }

    pub fn ends(&self) -> Result<Vec<i64>> {
        let consumer = self.consumer("reader")?;
        (0..PARTITIONS).map(|id| Ok(consumer.fetch_watermarks(&self.name, id, REQUEST_TIMEOUT)?.1)).collect()
    }

    pub fn committed(&self, sink: &str) -> Result<Vec<i64>> {
        let all = self.offset_list(&[0; PARTITIONS as usize])?;
        let committed = self.consumer(sink)?.committed_offsets(all, REQUEST_TIMEOUT)?;
        committed.elements().iter().map(|element| element.offset().to_raw().context("no offset")).collect()
    }

    pub fn commit(&self, sink: &str, offsets: &[i64]) -> Result<()> {
        let (group, offsets) = (self.consumer(sink)?, self.offset_list(offsets)?);
        wait_until(PATIENCE, "the group's coordinator", || Ok(group.commit(&offsets, CommitMode::Sync)?))
    }

    fn offset_list(&self, offsets: &[i64]) -> Result<TopicPartitionList> {
        let mut list = TopicPartitionList::new();
        for (partition, offset) in (0..).zip(offsets) {
            list.add_partition_offset(&self.name, partition, Offset::Offset(*offset))?;
        }
        Ok(list)
    }

    fn consumer(&self, sink: &str) -> Result<BaseConsumer> {
        let mut settings = self.kafka.client_config();
        settings.set("group.id", format!("syncline.default.{}:{sink}", self.name)).set("enable.auto.commit", "false");
        Ok(settings.set("enable.partition.eof", "true").set("fetch.wait.max.ms", "10").create()?)
    }
}

fn text(bytes: Option<&[u8]>) -> Option<String> {
    bytes.map(|bytes| String::from_utf8_lossy(bytes).into_owned())
}

/// Each key's last value, in the order in which they were written.
pub fn compacted(log: Vec<Entry>) -> Vec<Entry> {
    let mut seen = BTreeSet::new();
    let mut live: Vec<_> =
        log.into_iter().rev().filter(|entry| seen.insert(entry.key.clone()) && entry.value.is_some()).collect();
    live.reverse();
    live
}
