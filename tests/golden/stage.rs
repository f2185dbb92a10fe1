//! The servers and the manifest of the scenario, and its two acts: first the reader runs, and then the loaders.

use std::{collections::BTreeMap, env, fs, net::SocketAddr, path::Path};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use syncline_tests::{stack::scratch, *};
use tempfile::TempDir;

use crate::{
    files,
    tap::Tap,
    topics::{PARTITIONS, Topics},
};

/// In the order of the scenario's manifest.
pub const SINKS: [&str; 6] = ["doris", "elasticsearch", "redis", "redis-hash", "clickhouse", "hbase"];
/// The table whose first copy is cut short.
pub const UNFINISHED: &str = "t_unfinished";
/// The table whose schema change waits for approval.
pub const PAUSED: &str = "t_paused";
/// As long as the name that it stands for, since requests hold lengths.
const NAME: &str = "pipeline000";
/// Each sink has a sweep and all but one a schema change, and one has a rebuilt index.
const APPROVALS: usize = 12;

pub struct Stage {
    pub database: Database,
    pub topics: Topics,
    pub taps: BTreeMap<&'static str, Tap>,
    manifest: Manifest,
    doris: DorisDouble,
    _owned: (MySql, TempDir, fs::File),
}

impl Stage {
    pub fn new() -> Result<Self> {
        // Approval ids follow from the names of tables and indices, so those are fixed and one test runs at a time.
        let lock = fs::File::create(env::temp_dir().join("syncline-golden.lock"))?;
        lock.lock()?;
        empty_stores()?;
        let mysql = MySql::start(MySqlOptions::default().flag("--server-id=1"))?;
        let (database, kafka, dir) = (mysql.database_named("golden")?, Kafka::shared()?, scratch::dir("golden")?);
        let module = dir.path().join("identity.wasm");
        fs::write(&module, wat::parse_file(files::path("scenario/identity.wat"))?)?;

        let mut manifest = Manifest::new(&database, kafka).set("/spec/kafka/partitions", PARTITIONS);
        let spec = fs::read_to_string(files::path("scenario/spec.yaml"))?.replace(NAME, manifest.name());
        for (field, value) in serde_saphyr::from_str::<BTreeMap<String, Value>>(&spec)? {
            manifest = manifest.set(&format!("/spec/{field}"), value);
        }
        manifest = manifest
            .set("/spec/tables/0/function/file", module.to_str())
            .set_secret("/spec/hashKey", "a golden key of some length");

        let (doris, mut taps) = (DorisDouble::start()?, BTreeMap::new());
        let address = |url: &str| url.trim_start_matches("http://").parse::<SocketAddr>();
        for (index, sink) in SINKS.into_iter().enumerate() {
            let field = |name: &str| format!("/spec/sinks/{index}/{}/{name}", sink.trim_end_matches("-hash"));
            let (scheme, server, backend) = match store(sink) {
                Store::Doris => ("http", address(&doris.url)?, Some(address(doris.backend_url())?)),
                store @ (Store::RedisJson | Store::RedisHash) => ("redis", store.address()?, None),
                store @ Store::HBase => ("thrift", store.address()?, None),
                store => ("http", store.address()?, None),
            };
            let tap = Tap::new(server, backend);
            if store(sink) == Store::Doris {
                manifest = manifest.doris_at(index, &doris);
            }
            manifest = manifest.set(&field("url"), format!("{scheme}://{}", tap.listen(server)?));
            if let Some(backend) = backend {
                manifest = manifest.set(&field("backendUrl"), format!("http://{}", tap.listen(backend)?));
            }
            taps.insert(sink, tap);
        }
        let topics = Topics::create(kafka, manifest.name())?;
        let stage = Self { database, topics, taps, manifest, doris, _owned: (mysql, dir, lock) };
        stage.run_script("schema.sql").map(|()| stage)
    }

    /// What stands in the files for the names and ids of this run.
    pub fn placeholders(&self) -> Result<[(&'static str, String); 3]> {
        Ok([
            (NAME, self.manifest.name().to_owned()),
            ("SERVER-UUID", self.database.value("SELECT @@server_uuid")?),
            ("TOPIC-ID", self.topics.data_topic_id()?),
        ])
    }

    pub fn run_script(&self, name: &str) -> Result<()> {
        self.database.execute(&fs::read_to_string(files::path("scenario").join(name))?)
    }

    /// The manifest after its one edit, which adds a table and asks for a re-copy.
    pub fn manifest_with_copies(&self) -> Manifest {
        let recopy = json!({"id": "again", "tables": ["golden.t_pair"], "sinks": ["elasticsearch"]});
        self.manifest.clone().table(UNFINISHED).push("/spec/recopy", recopy)
    }

    /// What has been sent to change the sink's store. Doris's statements are taken from the double, whatever their port.
    pub fn sent(&self, sink: &str) -> Vec<Vec<u8>> {
        let statements = self.doris.statements().into_iter().filter(|_| store(sink) == Store::Doris);
        self.taps[sink].requests().into_iter().chain(statements.map(String::into_bytes)).collect()
    }

    /// Copies the tables, follows the changes, and stops in the middle of the added table's copy.
    pub fn run_reader(&self, program: &Path) -> Result<()> {
        let mut reader = Syncline::start_program(
            program,
            &known_to(program, self.manifest.clone())?,
            &["reader", "--source", "shop"],
            &[],
        )?;
        let wait_for_work = |expected: &[&str]| {
            wait_until(PATIENCE, "the reader's copies", || {
                let work = self.topics.live_keys("work/")?;
                ensure!(work.iter().eq(expected), "{work:?} are under way");
                Ok(())
            })
        };
        self.wait_for_record("t_rebuilt")?;
        wait_for_work(&[])?;

        self.run_script("changes.sql")?;
        let executed = Some(self.database.value("SELECT @@gtid_executed")?);
        reader.wait_for("the binlog's end", |reports| (reports.readers.first()?.position == executed).then_some(()))?;
        self.wait_for_record(r#""reread":"lookup""#)?;
        wait_for_work(&[])?;

        reader.daemon.terminate()?;
        reader.restart_with(
            &known_to(program, self.manifest_with_copies())?.set("/spec/sources/0/snapshot/maxRowsPerSecond", 4),
        )?;
        self.wait_for_record(UNFINISHED)?;
        wait_for_work(&[&format!("work/shop/golden.{UNFINISHED}")])?;
        reader.daemon.terminate().map(drop)
    }

    fn wait_for_record(&self, text: &str) -> Result<()> {
        wait_until(PATIENCE, &format!("a record with {text}"), || {
            self.topics
                .records()?
                .iter()
                .any(|record| record.value.contains(text))
                .then_some(())
                .context("there is none")
        })
    }

    /// Runs the loaders until they have done all that needs no approval, and `also` holds. Gives the ids of what does.
    pub fn run_loaders(&self, program: &Path, also: impl Fn() -> Result<()>) -> Result<Vec<String>> {
        let manifest = known_to(program, self.manifest_with_copies())?;
        let start = |sink| Syncline::start_program(program, &manifest, &["loader", "--sink", sink], &[]);
        let mut loaders = SINKS.into_iter().map(start).collect::<Result<Vec<_>>>()?;
        let approvals = wait_until(PATIENCE, "the loaders to run out of work", || {
            let approvals = loaders.iter().map(pending_approvals).collect::<Result<Vec<_>>>()?.concat();
            ensure!(approvals.len() >= APPROVALS, "only {approvals:?} are pending");
            let ends = self.topics.ends()?;
            for sink in SINKS {
                ensure!(self.topics.committed(sink)? == ends, "sink {sink} has records to read");
            }
            self.ensure_barriers_done().and_then(|()| also()).map(|()| approvals)
        })?;
        loaders.iter_mut().try_for_each(|loader| loader.daemon.terminate().map(drop))?;
        Ok(approvals)
    }

    fn ensure_barriers_done(&self) -> Result<()> {
        let state = self.topics.live_state()?;
        for entry in state.iter().filter(|entry| entry.key.starts_with("barrier/")) {
            let barrier = serde_json::from_str::<Value>(entry.value.as_deref().unwrap_or_default())?["entry"].take();
            if ["t_swept", PAUSED].iter().any(|table| barrier["action"]["origin"]["table"] == *table) {
                continue;
            }
            for sink in SINKS.iter().filter(|sink| [json!([]), json!([sink])].contains(&barrier["sinks"])) {
                let done = format!("done/shop/{}/{sink}", barrier["id"]);
                ensure!(state.iter().any(|entry| entry.key == done), "sink {sink} has not done {barrier}");
            }
        }
        Ok(())
    }

    pub fn replica(&self, sink: &str, table: &str) -> Result<Box<dyn Replica + '_>> {
        let target = self.manifest.target(table);
        match store(sink) {
            Store::Doris => Ok(Box::new(self.doris.table(self.manifest.name(), &target))),
            store => store.replica(&self.manifest, &target),
        }
    }
}

/// The release sent its SQL over HTTP, and has no field for another port.
fn known_to(program: &Path, manifest: Manifest) -> Result<Manifest> {
    Ok(if program == binary("syncline")? { manifest } else { manifest.unset("/spec/sinks/0/doris/queryPort") })
}

fn store(sink: &str) -> Store {
    match sink {
        "doris" => Store::Doris,
        "elasticsearch" => Store::Elasticsearch,
        "redis" => Store::RedisJson,
        "redis-hash" => Store::RedisHash,
        "clickhouse" => Store::ClickHouse,
        _ => Store::HBase,
    }
}

/// Removes what an earlier run left under the fixed names, and makes the index that a rebuild is to replace.
fn empty_stores() -> Result<()> {
    redis::cmd("FLUSHALL").exec(&mut Valkey::shared()?.connect()?)?;
    let search = Search::elasticsearch()?;
    for index in search.get("/golden_*/_settings")?.as_object().context("no list of indices")?.keys() {
        search.delete(&format!("/{index}"))?;
    }
    search.put("/golden_t_rebuilt", &json!({})).map(drop)
}

pub fn pending_approvals(process: &Syncline) -> Result<Vec<String>> {
    let approvals = process.reports()?.loaders.into_iter().flat_map(|loader| loader.pending_approvals);
    Ok(approvals.map(|approval| approval.id).collect())
}
