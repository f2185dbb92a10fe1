//! The servers and processes that faults happen to.

use std::{
    fs,
    path::Path,
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::Result;
use serde_json::json;
use syncline_tests::{stack::install::repository, *};

use super::workload;

pub struct Servers {
    pub kafka: Kafka,
    pub primary: MySql,
    pub replica: MySql,
}

impl Servers {
    pub fn start(flavour: &str) -> Result<Self> {
        // The oracle must not lose rows of its own when it is killed.
        let durable =
            MySqlOptions::flavour(flavour)?.flag("--sync-binlog=1").flag("--innodb-flush-log-at-trx-commit=1");
        let (primary, replica) = MySql::start_pair(durable)?;
        let properties =
            ["min.insync.replicas=2", "broker.session.timeout.ms=4000", "broker.heartbeat.interval.ms=500"];
        let kafka = Kafka::start(KafkaOptions {
            brokers: 3,
            properties: properties.map(Into::into).into(),
            ..Default::default()
        })?;
        Ok(Self { kafka, primary, replica })
    }

    /// Runs statements on the replica, in its own word for one.
    pub fn tell_replica(&self, statements: &str) -> Result<()> {
        let is_old = self.replica.version()? < (8, 0, 22);
        self.replica.execute(&statements.replace("REPLICA", if is_old { "SLAVE" } else { "REPLICA" }))
    }
}

pub struct Sink {
    pub store: Store,
    pub network: Proxy,
    pub loaders: Vec<Syncline>,
}

pub struct World<'a> {
    pub servers: &'a mut Servers,
    program: &'a Path,
    /// On the primary. The workload holds the lock for each transaction.
    pub database: Arc<Mutex<Database>>,
    pub mysql_network: Proxy,
    pub doris: DorisDouble,
    pub manifest: Manifest,
    pub readers: Vec<Syncline>,
    pub sinks: Vec<Sink>,
    /// Of processes that have been taken away.
    pub old_logs: String,
}

impl<'a> World<'a> {
    pub fn start(servers: &'a mut Servers, program: &'a Path) -> Result<Self> {
        let doris = DorisDouble::with(DorisSettings { frontends: 3, ..DorisSettings::default() })?;
        let database = servers.primary.database()?;
        database.execute(&workload::schema())?;
        doris.set_latency(Duration::from_millis(30));
        let mysql_network = Proxy::start(servers.primary.address)?;
        let mut manifest = Manifest::new(&database, &servers.kafka).table("*").mysql_at(mysql_network.address);
        // Slow enough for faults to meet a snapshot.
        manifest = manifest.set("/spec/sources/0/snapshot", json!({"chunkRows": 100, "maxRowsPerSecond": 500}));
        let mut sinks = Vec::new();
        for (index, store) in [Store::Doris, Store::Elasticsearch, Store::RedisJson].into_iter().enumerate() {
            let is_doris = store == Store::Doris;
            let network = Proxy::start(if is_doris {
                doris.backend_url().trim_start_matches("http://").parse()?
            } else {
                store.address()?
            })?;
            manifest = match store {
                Store::Doris => manifest
                    .doris_sink(&store.name(), &doris)
                    .set("/spec/sinks/0/doris/backendUrl", format!("http://{}", network.address)),
                _ => store.add_sink(manifest, network.address)?,
            };
            let loader = json!({"batch": {"maxWait": "100ms"}, "retry": {"maxBackoff": "1s", "requestTimeout": "5s"}});
            manifest = manifest.set(&format!("/spec/sinks/{index}/loader"), loader);
            sinks.push(Sink { store, network, loaders: Vec::new() });
        }
        let database = Arc::new(Mutex::new(database));
        let mut world = Self {
            servers,
            program,
            database,
            mysql_network,
            doris,
            manifest,
            readers: Vec::new(),
            sinks,
            old_logs: String::new(),
        };
        world.add_reader()?;
        [0, 0, 1, 2].into_iter().try_for_each(|sink| world.add_loader(sink))?;
        Ok(world)
    }

    pub fn add_reader(&mut self) -> Result<()> {
        self.readers.push(self.spawn(&["reader", "--source", Manifest::SOURCE])?);
        Ok(())
    }

    pub fn add_loader(&mut self, sink: usize) -> Result<()> {
        let loader = self.spawn(&["loader", "--sink", &self.sinks[sink].store.name()])?;
        self.sinks[sink].loaders.push(loader);
        Ok(())
    }

    fn spawn(&self, arguments: &[&str]) -> Result<Syncline> {
        Ok(Syncline::start_program(self.program, &self.manifest, arguments, &[])?.quiet())
    }

    pub fn processes(&mut self) -> impl Iterator<Item = &mut Syncline> {
        self.readers.iter_mut().chain(self.sinks.iter_mut().flat_map(|sink| &mut sink.loaders))
    }

    /// As a kubelet does.
    pub fn restart_the_dead(&mut self) -> Result<()> {
        self.processes().try_for_each(|process| process.daemon.exit_status()?.map_or(Ok(()), |_| process.restart()))
    }

    pub fn source(&self) -> Database {
        self.database.lock().expect("no holder panics").clone()
    }

    pub fn replica(&self, store: Store, table: &str) -> Result<Box<dyn Replica + '_>> {
        let target = self.manifest.target(table);
        match store {
            Store::Doris => Ok(Box::new(self.doris.table(self.manifest.name(), &target))),
            _ => store.replica(&self.manifest, &target),
        }
    }

    pub fn logs(&mut self) -> String {
        let logs: String =
            self.processes().map(|process| format!("\n--- {:?}\n{}", process.reports().ok(), process.log())).collect();
        format!("{}{logs}", self.old_logs)
    }

    pub fn keep_logs(&mut self) -> Result<()> {
        let file = repository().join("target/chaos.log");
        eprintln!("The processes' logs are in {}", file.display());
        Ok(fs::write(file, self.logs())?)
    }
}
