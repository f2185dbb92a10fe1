use anyhow::Result;
use serde_json::json;
use syncline_tests::*;

use super::LONG;

#[test]
fn verify_finds_the_3_damaged_rows_among_a_million_under_live_writes_and_repair_mends_them() -> Result<()> {
    let (server, search) = (MySql::private()?, Search::start_at_full_speed(Engine::OpenSearch)?);
    let orders = Orders::create(server.database()?, 1_000_000)?;
    let manifest =
        Manifest::new(&orders.database, Kafka::shared()?).table(Orders::TABLE).search_sink("search", &search);
    let (_pipeline, index) = (Syncline::run(&manifest)?, search.index(&manifest.target(Orders::TABLE)));
    wait_equal_within(LONG, &orders.database, Orders::TABLE, &index)?;

    let (writer, document) = (orders.keep_writing()?, |id: u64| format!("/{}/_doc/{id}", index.name));
    let mut changed = search.get(&document(654_321))?["_source"].take();
    changed["quantity"] = 99.into();
    search.put(&document(654_321), &changed)?;
    search.delete(&document(123_456))?;
    search.put(&format!("{}?refresh", document(9_000_000)), &json!({"id": 9_000_000}))?;

    let verify = |flags: &[&str]| -> Result<_> {
        let (start, mut process) =
            (std::time::Instant::now(), Syncline::command(&manifest, &[&["verify"], flags].concat())?);
        let mut peak = 0;
        let status = wait_until(LONG, "the verification", || {
            peak = process.0.peak_mebibytes().unwrap_or(peak);
            process.0.exit_status()?.ok_or_else(|| anyhow::anyhow!("it is running"))
        })?;
        println!("verify {flags:?}: {} s, peak memory {peak} MiB\n{}", start.elapsed().as_secs(), process.0.log());
        assert!(peak < 256);
        Ok((status.code(), process.0.log()))
    };
    let (code, output) = verify(&[])?;
    assert!(code == Some(1) && output.contains("1 rows missing, 1 extra, 1 different, 0 repaired"));
    assert!([",123456]", ",9000000]", ",654321] in quantity"].iter().all(|key| output.contains(key)));
    let (code, output) = verify(&["--repair"])?;
    assert!(code == Some(0) && output.contains("3 repaired"));
    println!("{} transactions meanwhile", writer.transactions());
    writer.stop()?;
    wait_equal_within(LONG, &orders.database, Orders::TABLE, &index)
}
