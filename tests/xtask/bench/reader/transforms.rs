//! What each kind of transform costs the reader, on one backlog.

use anyhow::Result;
use serde_json::json;
use syncline_tests::{Syncline, stack::install, unique};

use crate::bench::{
    measure::{Run, Topic},
    report::{median, table, thousands},
    setup::Bench,
};

pub fn run(bench: &Bench) -> Result<String> {
    let workload = bench.new_backlog((bench.changes / 4).next_multiple_of(10))?;
    workload.database.execute(
        "SET sql_log_bin = 0, cte_max_recursion_depth = 3000; CREATE TABLE t_shop (id INT PRIMARY KEY, name VARCHAR(40));
        INSERT INTO t_shop WITH RECURSIVE s (i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM s WHERE i < 2999) SELECT i, MD5(i) FROM s",
    )?;
    let lookup = json!([{"from": format!("{}.t_shop", workload.database.name), "match": {"shop_id": "id"}, "columns": {"name": "shop"}}]);
    // Each keeps every row, so that all runs write as many records.
    let transforms = [
        ("None", "exclude", json!([])),
        (
            "A column left out, and one redacted",
            "columns",
            json!({"exclude": ["address"], "mask": {"receiver": "Redact"}}),
        ),
        ("A filter", "filter", json!("row.status != ''")),
        ("A lookup in 3,000 rows", "lookups", lookup),
        (
            "The example function",
            "function",
            json!({"file": install::example_function()?, "columns": {"size": "varchar(7)"}}),
        ),
    ];
    let mut runs = vec![Vec::new(); transforms.len()];
    for _ in 0..bench.rounds {
        for ((_, field, value), runs) in transforms.iter().zip(&mut runs) {
            let topic = Topic::create(&bench.kafka, &unique("bench"))?;
            let manifest = workload
                .manifest(&bench.kafka)
                .set("/spec/kafka/topic", &*topic.name)
                .set(&format!("/spec/tables/0/{field}"), value.clone());
            runs.push(topic.time(&mut Syncline::reader(&manifest)?.quiet().daemon, workload.records)?.whole);
            bench.kafka.delete_topic(&topic.name)?;
        }
    }
    let plain = median(runs[0].iter().map(|run| run.rows_per_second));
    let rows = transforms.iter().zip(&runs).map(|((name, ..), runs)| {
        let of = |figure: fn(&Run) -> f64| median(runs.iter().map(figure));
        let rate = of(|run| run.rows_per_second);
        let (cpu, memory) = (of(|run| run.cpu_microseconds_per_row), of(|run| run.peak_mebibytes));
        [
            name.to_string(),
            thousands(rate),
            format!("{:.0}%", 100.0 * rate / plain),
            format!("{cpu:.1} µs"),
            format!("{memory:.0} MiB"),
        ]
    });
    Ok(table(["Transform", "Changes/s", "Share of the rate with none", "CPU per change", "Peak memory"], rows))
}
