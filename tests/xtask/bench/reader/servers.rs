//! The same backlog and the same table on each kind of server, with GTIDs.

use anyhow::Result;
use syncline_tests::{MySql, MySqlOptions, Orders, Syncline, unique};

use crate::bench::{
    measure::{Run, Topic},
    report::{median, table, thousands},
    setup::{Bench, Workload},
};

pub fn run(bench: &Bench) -> Result<String> {
    let (changes, mut rows) = ((bench.changes / 2).next_multiple_of(100), Vec::new());
    for flavour in ["8.0", "5.7", "mariadb"] {
        let server = MySql::start(MySqlOptions::flavour(flavour)?.flag("--innodb-buffer-pool-size=1G"))?;
        let (version, database): (String, _) = (server.value("SELECT VERSION()")?, server.database()?);
        eprintln!("Making {changes} changes on {version}");
        Orders::create(database.clone(), 0)?;
        database.execute(&format!("SET sql_log_bin = 0; CALL fill({})", changes / 2))?;
        let executed = if server.is_mariadb()? { "gtid_binlog_pos" } else { "gtid_executed" };
        let after: String = server.value(&format!("SELECT @@global.{executed}"))?;
        database.execute(&format!("CALL churn({changes}); SET sql_log_bin = 0; ANALYZE TABLE t_order"))?;
        let present = database.value("SELECT COUNT(*) FROM t_order")?;
        for (from, after, records) in [("binlog", Some(after), changes), ("snapshot", None, present)] {
            let workload = Workload { database: database.clone(), after, records };
            let runs = (0..bench.rounds).map(|_| read(bench, &workload)).collect::<Result<Vec<_>>>()?;
            let of = |figure: fn(&Run) -> f64| median(runs.iter().map(figure));
            rows.push([
                version.clone(),
                from.to_owned(),
                thousands(of(|run| run.rows_per_second)),
                format!("{:.1} µs", of(|run| run.cpu_microseconds_per_row)),
                format!("{:.0} MiB", of(|run| run.peak_mebibytes)),
            ]);
        }
    }
    Ok(table(["Server", "Read from", "Rows/s", "CPU per row", "Peak memory"], rows))
}

fn read(bench: &Bench, workload: &Workload) -> Result<Run> {
    let topic = Topic::create(&bench.kafka, &unique("bench"))?;
    let manifest = workload.manifest(&bench.kafka).set("/spec/kafka/topic", &*topic.name);
    let run = topic.time(&mut Syncline::reader(&manifest)?.quiet().daemon, workload.records)?.whole;
    bench.kafka.delete_topic(&topic.name).map(|()| run)
}
