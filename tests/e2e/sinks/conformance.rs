//! What every sink must do. A new sink joins with an arm in `Store` and a line at the end of this file.

use anyhow::{Result, ensure};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use serde_json::json;
use syncline_tests::*;

use super::{rig::*, values};

struct Subject {
    rig: Rig,
    store: Store,
    network: Proxy,
    /// To the port that Doris has for SQL.
    query_network: Option<Proxy>,
}

impl Subject {
    fn new(store: Store, schema: &str) -> Result<Self> {
        let (mut rig, network) = (Rig::new(schema)?, Proxy::start(store.address()?)?);
        rig.manifest = store.add_sink(rig.manifest.clone().unset("/spec/sinks"), network.address)?;
        rig.set("/spec/sinks/0/loader", json!({"batch": {"maxWait": "50ms"}, "retry": {"maxBackoff": "500ms"}}));
        let mut query_network = None;
        if let Store::Doris | Store::DorisAs(_) = store {
            let proxy = query_network.insert(Proxy::start(store.doris()?.query_address()?)?);
            rig.set("/spec/sinks/0/doris/queryPort", proxy.address.port());
        }
        Ok(Self { rig, store, network, query_network })
    }

    fn set_reachable(&self, is_reachable: bool) {
        for network in self.query_network.iter().chain([&self.network]) {
            network.refuse(!is_reachable);
            if !is_reachable {
                network.cut();
            }
        }
    }

    fn synced(&self) -> Result<Syncline> {
        let pipeline = self.rig.run()?;
        self.wait_equal().and_then(|()| self.rig.wait_until_settled()).map(|()| pipeline)
    }

    fn replica(&self) -> Result<Box<dyn Replica>> {
        self.store.replica(&self.rig.manifest, &self.rig.manifest.target("t"))
    }

    fn wait_equal(&self) -> Result<()> {
        wait_equal(&self.rig.db, "t", &*self.replica()?)
    }

    fn change(&self, sql: &str) -> Result<()> {
        self.rig.db.execute(sql).and_then(|()| self.wait_equal())
    }

    /// Once the sink has been sent all that the topic holds.
    fn is_still_equal(&self) -> Result<()> {
        self.rig.wait_until_settled()?;
        compare(&SourceTable::read(&self.rig.db, "t")?, &*self.replica()?)
    }

    fn verifies(&self) -> Result<()> {
        let Outcome { code, output } = verify(&self.rig.manifest, &[])?;
        ensure!(code == Some(0) && output.contains("0 rows missing, 0 extra, 0 different"), "{output}");
        Ok(())
    }
}

fn replay_and_a_stale_writer_change_nothing(store: Store) -> Result<()> {
    let subject = Subject::new(store, &numbers("t", 20))?;
    let (rig, mut pipeline) = (&subject.rig, subject.synced()?);
    subject.change("DELETE FROM t WHERE id = 3; UPDATE t SET n = 0 WHERE id = 4")?;
    let topic = TopicReader::new(rig.kafka, rig.manifest.topic());
    let early: Vec<_> =
        topic.records()?.iter().map(|record| (record.partition, record.key.clone(), record.value.clone())).collect();
    subject.change("UPDATE t SET n = NULL WHERE id < 6; DELETE FROM t WHERE id > 15; INSERT INTO t VALUES (3, 33)")?;
    rig.wait_until_settled()?;

    let producer: BaseProducer = rig.kafka.client_config().create()?;
    for (partition, key, value) in &early {
        let record = BaseRecord::to(rig.manifest.topic()).partition(*partition).key(key).payload(value);
        producer.send(record).map_err(|(error, _)| error)?;
    }
    producer.flush(PATIENCE)?;
    assert_eq!(early.len(), 22);
    subject.is_still_equal()?;

    pipeline.daemon.terminate()?;
    rig.reset_offsets(&store.name(), &[0; 4])?;
    pipeline.restart()?;
    subject.is_still_equal()
}

fn a_row_can_be_deleted_and_inserted_again(store: Store) -> Result<()> {
    let subject = Subject::new(store, &numbers("t", 3))?;
    let _pipeline = subject.synced()?;
    subject.change("DELETE FROM t WHERE id = 1")?;
    subject.change("INSERT INTO t VALUES (1, NULL); UPDATE t SET id = 9 WHERE id = 2")?;
    subject.change("BEGIN; DELETE FROM t; INSERT INTO t VALUES (3, 7), (4, 4); DELETE FROM t WHERE id = 4; COMMIT")
}

fn every_type_arrives_and_verifies(store: Store) -> Result<()> {
    let mut subject = Subject::new(store, &format!("{} {}", values::EVERY_TYPE, values::extremes(1)))?;
    subject.rig.set("/spec/tables/0/exclude", json!(["*.wide"]));
    let _pipeline = subject.synced()?;
    subject.change(&values::extremes(11))?;
    subject.verifies()
}

fn awkward_keys_and_values_stay_text(store: Store) -> Result<()> {
    let subject = Subject::new(
        store,
        r#"CREATE TABLE t (`a "b"/c` VARCHAR(40) COLLATE utf8mb4_0900_bin, id INT, `v.1 $` TEXT, PRIMARY KEY (`a "b"/c`, id));
        INSERT INTO t SELECT a, 1, a FROM (VALUES ROW(''), ROW('a:b'), ROW('A:b'), ROW('a '), ROW('a'), ROW('{x}*'), ROW('../😀'),
            ROW('`'), ROW('\\'), ROW('\r\n*1\r\n'), ROW("'); DROP TABLE t; --"), ROW('"}\n{"id":2}'), ROW('%s?#')) x (a)"#,
    )?;
    let _pipeline = subject.synced()?;
    subject.verifies()?;
    subject.change("UPDATE t SET id = 2")?;
    subject.change("TRUNCATE t")
}

fn schema_changes_are_followed(store: Store) -> Result<()> {
    let mut subject = Subject::new(store, &numbers("t", 5))?;
    subject.rig.set("/spec/schemaChanges", "Mirror");
    let _pipeline = subject.synced()?;
    subject.change("ALTER TABLE t ADD note VARCHAR(9) NOT NULL DEFAULT 'old'; INSERT INTO t VALUES (6, 6, 'new')")?;
    subject.change("ALTER TABLE t MODIFY n BIGINT; UPDATE t SET n = 1 << 40 WHERE id = 1")?;
    subject.change("ALTER TABLE t DROP note; UPDATE t SET n = 0 WHERE id = 2")?;
    wait_until(PATIENCE, "the column to go", || {
        ensure!(subject.replica()?.rows()?.iter().all(|row| !row.contains_key("note")), "it is there");
        Ok(())
    })
}

fn a_sweep_removes_what_left_unlogged_and_a_repair_mends_the_rest(store: Store) -> Result<()> {
    let subject = Subject::new(store, &numbers("t", 1500))?;
    let _pipeline = subject.synced()?;
    subject.change(&format!("TRUNCATE t; {}", fill("t", 1400, 1600)))?;
    let unlogged = "DELETE FROM t WHERE id = 1400; UPDATE t SET n = 0 WHERE id = 1401; INSERT INTO t VALUES (1, 1)";
    subject.rig.db.execute(&format!("SET sql_log_bin = 0; {unlogged}"))?;
    let Outcome { code, output } = verify(&subject.rig.manifest, &["--repair"])?;
    assert!(code == Some(0) && output.contains("1 rows missing, 1 extra, 1 different, 3 repaired"), "{output}");
    subject.is_still_equal()
}

fn an_outage_loses_nothing(store: Store) -> Result<()> {
    let subject = Subject::new(store, &numbers("t", 20))?;
    let pipeline = subject.synced()?;
    subject.set_reachable(false);
    subject.rig.db.execute(&format!("UPDATE t SET n = -n; DELETE FROM t WHERE id < 5; {}", fill("t", 21, 500)))?;
    wait_problem(&pipeline, &store.name(), "SinkUnreachable")?;
    subject.set_reachable(true);
    subject.wait_equal()?;
    wait_healthy(&pipeline)
}

#[test]
fn a_redis_that_answers_nothing_is_reported_long_before_a_request_times_out() -> Result<()> {
    let subject = Subject::new(Store::RedisJson, &numbers("t", 3))?;
    let pipeline = subject.synced()?;
    subject.network.black_hole(true);
    let problem = wait_problem(&pipeline, &subject.store.name(), "SinkUnreachable")?;
    assert!(problem.message.contains("has answered nothing"), "{problem}");
    subject.network.black_hole(false);
    subject.network.cut();
    subject.change("UPDATE t SET n = 0").and_then(|()| wait_healthy(&pipeline))
}

fn check_write_proves_the_store(store: Store) -> Result<()> {
    super::proving::passes_and_leaves_nothing(store, &Subject::new(store, "DO 0")?.rig.manifest)
}

fn deletes_can_be_marked_or_kept(store: Store) -> Result<()> {
    let mut subject = Subject::new(store, &format!("{} {}", numbers("t", 3), numbers("kept", 3)))?;
    subject.rig.set(
        "/spec/sinks/0/tables",
        json!([{"from": "*.t", "deletes": "Mark"}, {"from": "*.kept", "deletes": "Keep"}]),
    );
    let (rig, _pipeline) = (&subject.rig, subject.synced()?);
    let marked = |ids: &[u32]| {
        wait_until(PATIENCE, "the marks", || {
            for id in 1..=3 {
                let (replica, mark) = (subject.replica()?, u8::from(ids.contains(&id)).to_string());
                ensure!(cell(&*replica, id, "_syncline_deleted")? == Some(mark) && cell(&*replica, id, "n")?.is_some());
            }
            Ok(())
        })
    };
    rig.db.execute("DELETE FROM kept WHERE id = 1; DELETE FROM t WHERE id = 1")?;
    marked(&[1])?;
    rig.db.execute("TRUNCATE kept; TRUNCATE t; INSERT INTO t VALUES (1, 1)")?;
    marked(&[2, 3])?;
    subject.verifies()?;
    assert_eq!(store.replica(&rig.manifest, &rig.manifest.target("kept"))?.count()?, 3);
    Ok(())
}

fn merged_tables_with_equal_keys_stay_apart(store: Store) -> Result<()> {
    let mut subject = Subject::new(store, &format!("{} {}", numbers("t", 3), numbers("t2", 5)))?;
    subject.rig.set("/spec/tables/0/to", subject.rig.manifest.target("t"));
    let _pipeline = subject.rig.run()?;
    wait_count(&*subject.replica()?, 8)?;
    subject.rig.wait_until_settled().and_then(|()| subject.verifies())?;
    subject.change("TRUNCATE t2")
}

macro_rules! conforms {
    ($module:ident, $store:ident) => {
        mod $module {
            conforms!(super::Store::$store => replay_and_a_stale_writer_change_nothing a_row_can_be_deleted_and_inserted_again
                every_type_arrives_and_verifies awkward_keys_and_values_stay_text schema_changes_are_followed
                a_sweep_removes_what_left_unlogged_and_a_repair_mends_the_rest an_outage_loses_nothing
                deletes_can_be_marked_or_kept merged_tables_with_equal_keys_stay_apart check_write_proves_the_store);
        }
    };
    ($store:expr => $($test:ident)*) => {$(
        #[test]
        fn $test() -> anyhow::Result<()> {
            super::$test($store)
        }
    )*};
}

conforms!(doris, Doris);
conforms!(elasticsearch, Elasticsearch);
conforms!(opensearch, OpenSearch);
conforms!(redis_json, RedisJson);
conforms!(redis_hash, RedisHash);
conforms!(redis8_json, Redis8Json);
conforms!(redis8_hash, Redis8Hash);
conforms!(clickhouse, ClickHouse);
conforms!(hbase, HBase);

/// Between them, the releases and modes of Doris meet each test. `cargo xtask test --full` gives each of them all.
macro_rules! doris_as {
    ($module:ident, $flavour:literal: $($test:ident)*) => {
        mod $module {
            conforms!(super::Store::DorisAs($flavour) => $($test)*);
        }
    };
}

doris_as!(doris_2_1, "2.1": every_type_arrives_and_verifies schema_changes_are_followed check_write_proves_the_store);
doris_as!(doris_3_0, "3.0": awkward_keys_and_values_stay_text);
doris_as!(doris_3_0_decoupled, "3.0-decoupled": a_sweep_removes_what_left_unlogged_and_a_repair_mends_the_rest);
doris_as!(doris_3_1, "3.1": deletes_can_be_marked_or_kept);
doris_as!(doris_3_1_decoupled, "3.1-decoupled": replay_and_a_stale_writer_change_nothing);
doris_as!(doris_4_0, "4.0": every_type_arrives_and_verifies);
doris_as!(doris_4_0_decoupled, "4.0-decoupled": merged_tables_with_equal_keys_stay_apart check_write_proves_the_store);
doris_as!(doris_4_1, "4.1": a_row_can_be_deleted_and_inserted_again);
doris_as!(doris_4_1_decoupled, "4.1-decoupled": an_outage_loses_nothing);
