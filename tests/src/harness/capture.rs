//! A reader on its own, and its topic as a consumer that also follows the state topic's sweeps would see it.

use std::{collections::HashMap, time::Duration};

use anyhow::{Context, Result, ensure};
use rdkafka::{
    Message, Offset, TopicPartitionList,
    consumer::{BaseConsumer, Consumer},
    error::KafkaError,
};
use serde_json::Value;
use syncline_crds::report::ReaderReport;

use crate::{
    Database, Dialect, Kafka, Manifest, PATIENCE, Record, Replica, Row, Syncline, TopicReader, wait_equal, wait_until,
};

pub struct Capture {
    pub database: Database,
    pub manifest: Manifest,
    pub reader: Syncline,
    pub topic: TopicReader<'static>,
}

impl Capture {
    /// A manifest for all of the database's tables, on the shared Kafka.
    pub fn manifest(database: &Database) -> Result<Manifest> {
        Ok(Manifest::new(database, Kafka::shared()?).table("*").set("/spec/kafka/partitions", 2))
    }

    /// Returns once the tables that the database has now are copied.
    pub fn all_of(database: &Database) -> Result<Self> {
        Self::copied(database, Self::manifest(database)?)
    }

    pub fn copied(database: &Database, manifest: Manifest) -> Result<Self> {
        let capture = Self::start(database, manifest)?;
        capture.wait_for("the snapshot's end", |report| report.running && report.copies.is_empty())?;
        Ok(capture)
    }

    pub fn start(database: &Database, manifest: Manifest) -> Result<Self> {
        let topic = TopicReader::new(Kafka::shared()?, manifest.topic());
        Ok(Self { database: database.clone(), reader: Syncline::reader(&manifest)?, manifest, topic })
    }

    pub fn wait_for(&self, what: &str, accept: impl Fn(&ReaderReport) -> bool) -> Result<ReaderReport> {
        self.reader.wait_for(what, |reports| reports.readers.first().filter(|report| accept(report)).cloned())
    }

    /// Gives the problem's message.
    pub fn wait_for_problem(&self, reason: &str) -> Result<String> {
        self.reader.wait_for(reason, |reports| {
            let report = reports.readers.first()?;
            let mut problems = report.source_problem.iter().chain(&report.topic_problem).chain(&report.table_problems);
            problems.find(|problem| problem.reason.as_str() == reason).map(|problem| problem.message.clone())
        })
    }

    /// Gives the notice's message.
    pub fn wait_for_notice(&self, reason: &str) -> Result<String> {
        self.reader.wait_for(reason, |reports| {
            reports
                .readers
                .first()?
                .notices
                .iter()
                .find(|notice| notice.reason.as_str() == reason)
                .map(|notice| notice.message.clone())
        })
    }

    /// Waits until the committed position is the server's.
    pub fn wait_for_checkpoint(&self) -> Result<String> {
        let is_mariadb = self.database.is_mariadb()?;
        let variable = if is_mariadb { "gtid_binlog_pos" } else { "gtid_executed" };
        let executed: String = self.database.value(&format!("SELECT REPLACE(@@global.{variable}, '\\n', '')"))?;
        let status = |statement| self.database.value::<mysql::Row>(statement);
        let row = status("SHOW BINARY LOG STATUS").or_else(|_| status("SHOW MASTER STATUS"))?;
        let (file, offset): (String, u64) = row.get(0).zip(row.get(1)).context("no binlog position")?;
        wait_until(PATIENCE, "the checkpoint to reach the binlog's end", || {
            let position =
                self.reader.reports()?.readers.pop().and_then(|report| report.position).context("none yet")?;
            let is_there = match position.rsplit_once(':').filter(|_| executed.is_empty()) {
                Some((at_file, at_offset)) => (at_file, at_offset.parse()?) >= (&file, offset),
                None if is_mariadb => {
                    executed.split(',').all(|last| position.split(',').any(|gtid| is_at_or_after(gtid, last)))
                }
                None => self.database.value(&format!("SELECT GTID_SUBSET('{executed}', '{position}')"))?,
            };
            ensure!(is_there, "it is at {position}");
            Ok(position)
        })
    }

    pub fn wait_equal(&self, table: &str) -> Result<()> {
        wait_equal(&self.database, table, &SweptTable { capture: self, table })
    }

    /// The table's records, oldest first.
    pub fn records(&self, table: &str) -> Result<Vec<Record>> {
        let mut records: Vec<_> =
            self.topic.records()?.iter().filter(|record| record.table == table).cloned().collect();
        records.sort_by_key(|record| record.version);
        Ok(records)
    }

    /// The operation of each of those, as in `rrcud`.
    pub fn operations(&self, table: &str) -> Result<String> {
        Ok(self.records(table)?.iter().map(|record| record.op).collect())
    }

    /// By table, the rows that its records, sweeps and edits of columns amount to.
    pub fn swept_rows(&self) -> Result<HashMap<String, Vec<Row>>> {
        let (mut swept_below, state) = (HashMap::new(), self.state()?);
        let mut barriers = Vec::from_iter(state.iter().map(|value| &value["entry"]["action"]));
        barriers.retain(|action| action["edits"].is_array());
        for action in state.iter().map(|value| &value["entry"]["action"]) {
            if let Some((table, version)) = action["origin"]["table"].as_str().zip(action["olderThan"].as_u64()) {
                swept_below.entry(table.to_owned()).and_modify(|below| *below = version.max(*below)).or_insert(version);
            }
        }
        let records = self.topic.records()?;
        let mut in_order: Vec<_> = records.iter().collect();
        in_order.sort_by_key(|record| record.version);
        let latest: HashMap<_, _> = in_order.into_iter().map(|record| ((&record.table, &record.key), record)).collect();
        let mut rows: HashMap<_, Vec<_>> = HashMap::new();
        for record in latest
            .into_values()
            .filter(|record| swept_below.get(&record.table).is_none_or(|below| record.version > *below))
        {
            let mut row = record.after.as_ref().map(|after| serde_json::from_str::<Row>(after.get())).transpose()?;
            let is_later = |alter: &&&Value| {
                alter["origin"]["table"] == record.table.as_str() && alter["to"].as_u64() > Some(record.version)
            };
            for edit in barriers.iter().filter(is_later).filter_map(|alter| alter["edits"].as_array()).flatten() {
                row.iter_mut().try_for_each(|row| edit_row(row, edit).context("an edit does not fit its row"))?;
            }
            rows.entry(record.table.clone()).or_default().extend(row);
        }
        Ok(rows)
    }

    /// Every committed value in the state topic.
    pub fn state(&self) -> Result<Vec<Value>> {
        let consumer: BaseConsumer = Kafka::shared()?
            .client_config()
            .set("group.id", "tests")
            .set("enable.auto.commit", "false")
            .set("enable.partition.eof", "true")
            .set("fetch.wait.max.ms", "10")
            .create()?;
        let mut partition = TopicPartitionList::new();
        partition.add_partition_offset(&format!("{}-state", self.manifest.topic()), 0, Offset::Beginning)?;
        consumer.assign(&partition)?;
        let mut values = Vec::new();
        loop {
            match consumer.poll(Duration::from_secs(30)).context("the state topic is silent")? {
                Err(KafkaError::PartitionEOF(_)) => return Ok(values),
                message => values.extend(message?.payload().map(serde_json::from_slice::<Value>).transpose()?),
            }
        }
    }
}

/// Of two of MariaDB's GTIDs, each a domain, a server and a number.
fn is_at_or_after(gtid: &str, other: &str) -> bool {
    let [gtid, other] =
        [gtid, other].map(|text| Vec::from_iter(text.split('-').map_while(|part| part.parse::<u64>().ok())));
    gtid.get(..2) == other.get(..2) && gtid.get(2) >= other.get(2)
}

fn edit_row(row: &mut Row, edit: &Value) -> Option<()> {
    let (name, value) = match edit["type"].as_str()? {
        "add" => (edit["column"].as_str()?, serde_json::from_str(edit["value"].as_str()?).ok()?),
        _ => (edit["to"].as_str()?, row.remove(edit["from"].as_str()?)?),
    };
    row.insert(name.into(), value).is_none().then_some(())
}

struct SweptTable<'a> {
    capture: &'a Capture,
    table: &'a str,
}

impl Replica for SweptTable<'_> {
    fn describe(&self) -> String {
        format!("topic {}", self.capture.manifest.topic())
    }

    fn dialect(&self) -> Dialect {
        Dialect::Record
    }

    fn rows(&self) -> Result<Vec<Row>> {
        Ok(self.capture.swept_rows()?.remove(self.table).unwrap_or_default())
    }
}
