//! `cargo xtask demo`: `examples/quickstart.yaml` on real servers, under live writes, checked against MySQL.

use std::{env, process::Command, thread, time::Duration};

use anyhow::{Result, ensure};
use syncline_tests::{
    stack::{install, process::output},
    *,
};

use crate::cargo::{self, cargo};

const EXAMPLE: &str = "quickstart.yaml";
const INDEX: &str = "orders";
const ROWS: u64 = 20_000;

#[derive(clap::Args)]
pub struct Options {
    /// Run the pipeline with `syncline run`, even where a Kubernetes node could start
    #[arg(long)]
    no_cluster: bool,
    #[arg(long, hide = true)]
    inside_cluster: bool,
}

pub fn run(options: &Options) -> Result<()> {
    if options.inside_cluster {
        return show(Runner::in_cluster);
    }
    say("Installing MySQL, Kafka and OpenSearch, and building Syncline (slow only the first time)");
    MySqlOptions::from_env()?.install()?;
    install::java()?;
    install::kafka()?;
    install::opensearch()?;
    cargo::run(&mut cargo("build --bins"))?;

    if let Some(reason) = options.no_cluster.then_some("--no-cluster was given").or_else(cluster::obstacle) {
        say(&format!("No Kubernetes node, because {reason}: `syncline run` runs the same manifest instead"));
        return show(Runner::in_process);
    }
    say("Starting a one-node Kubernetes cluster");
    let inside = [env::current_exe()?.into(), "demo".into(), "--inside-cluster".into()];
    ensure!(cluster::run(&inside, &[])?.success(), "the demo failed");
    Ok(())
}

fn say(step: &str) {
    println!("\n==> {step}");
}

fn show(start: fn(&Manifest) -> Result<Runner>) -> Result<()> {
    say("Starting MySQL, Kafka and OpenSearch");
    let search = thread::spawn(|| Search::start(Engine::OpenSearch, None));
    let (mysql, kafka) = (MySql::private()?, Kafka::start(KafkaOptions::default())?);
    let orders = Orders::create(mysql.database_named("shop")?, ROWS)?;
    let search = search.join().expect("starting a server does not panic")?;

    let manifest = Manifest::example(EXAMPLE, &orders.database, &kafka)?;
    let runner = start(&manifest.set("/spec/sinks/0/elasticsearch/url", &*search.url))?;
    let watched = watch(&runner, &orders, &search.index(INDEX));
    if watched.is_err() {
        eprintln!("{}", runner.diagnosis());
    }
    watched
}

fn watch(runner: &Runner, orders: &Orders, index: &Index) -> Result<()> {
    say(&format!("shop.t_order has {ROWS} rows. Inserting, updating, deleting and re-keying orders during the copy"));
    let writer = orders.keep_writing()?;
    runner.wait_ready()?;
    for _ in 0..5 {
        let in_mysql: u64 = orders.database.value("SELECT COUNT(*) FROM t_order")?;
        let (indexed, transactions) = (index.count().unwrap_or(0), writer.transactions());
        println!("\n{transactions} transactions so far. MySQL has {in_mysql} rows, OpenSearch {indexed}.");
        print!("{}", runner.status()?);
        thread::sleep(Duration::from_secs(2));
    }

    say("Stopping the writes, and comparing every column of every row");
    writer.stop()?;
    wait_equal(&orders.database, Orders::TABLE, index)?;
    print!("{}", runner.overview()?);
    say(&format!("OpenSearch equals MySQL: {} rows. Cleaning up", index.count()?));
    Ok(())
}

enum Runner {
    Cluster(Namespace),
    Process(Box<Syncline>),
}

impl Runner {
    fn in_cluster(manifest: &Manifest) -> Result<Self> {
        say("helm install syncline charts/syncline");
        let cluster = Cluster::shared()?;
        cluster.install_chart(Cluster::OPERATOR, Cluster::OPERATOR, &[])?;
        let namespace = cluster.namespace()?.quiet();
        say(&format!("kubectl apply -f examples/{EXAMPLE} (with the addresses of these servers)"));
        print!("{}", namespace.apply(manifest)?);
        Ok(Self::Cluster(namespace))
    }

    fn in_process(manifest: &Manifest) -> Result<Self> {
        say(&format!("syncline run -f examples/{EXAMPLE} (with the addresses of these servers)"));
        Ok(Self::Process(Box::new(Syncline::run(manifest)?.quiet())))
    }

    fn wait_ready(&self) -> Result<()> {
        match self {
            Self::Cluster(namespace) => namespace.wait_for_condition("orders", "Ready", "True").map(drop),
            Self::Process(process) => {
                process.wait_for("the reader to run", |reports| reports.readers.first()?.running.then_some(()))
            }
        }
    }

    fn status(&self) -> Result<String> {
        match self {
            Self::Cluster(namespace) => {
                Ok(format!("$ kubectl get syncpipelines\n{}", namespace.kubectl(&["get", "syncpipelines"])?))
            }
            Self::Process(process) => {
                let reports = process.reports()?;
                let read: f64 = reports.readers.iter().map(|reader| reader.rows_per_second).sum();
                let loaded: f64 = reports.loaders.iter().map(|loader| loader.rows_per_second).sum();
                Ok(format!("Reading {read:.0} rows/s, loading {loaded:.0} rows/s.\n"))
            }
        }
    }

    fn overview(&self) -> Result<String> {
        let Self::Cluster(namespace) = self else { return Ok(String::new()) };
        let mut plugin = Command::new(binary("kubectl-syncline")?);
        let drawn = output(plugin.args(["status", "orders", "--namespace", &namespace.name]))?;
        Ok(format!(
            "$ kubectl get pods\n{}\n$ kubectl syncline status orders\n{drawn}",
            namespace.kubectl(&["get", "pods"])?
        ))
    }

    fn diagnosis(&self) -> String {
        match self {
            Self::Cluster(namespace) => namespace.kubectl(&["describe", "syncpipelines,pods"]).unwrap_or_default(),
            Self::Process(process) => process.log(),
        }
    }
}
