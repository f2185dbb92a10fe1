//! An index that is rebuilt under a new revision.

use anyhow::{Result, ensure};
use serde_json::json;
use syncline_tests::*;

use super::rig::*;

/// Searches go to an index with the table's own name, so the swap waits for approval.
fn awaiting_swap(rig: &mut Rig, pipeline: &mut Syncline) -> Result<String> {
    rig.set("/spec/sinks/0/elasticsearch/index/revision", 1);
    rig.roll(pipeline)?;
    Ok(wait_approval(pipeline, SEARCH, "delete index")?.id)
}

#[test]
fn the_old_index_gets_rows_columns_and_sweeps_until_the_swap_across_a_crash() -> Result<()> {
    let mut rig = Rig::new(&numbers("t", 20))?;
    rig.keep_only(SEARCH);
    let (mut pipeline, name) = (rig.run()?, rig.index("t").name);
    wait_equal(&rig.db, "t", &rig.index("t"))?;
    let swap = awaiting_swap(&mut rig, &mut pipeline)?;

    rig.db.execute("INSERT INTO t VALUES (21, 0); UPDATE t SET n = -1 WHERE id = 2; DELETE FROM t WHERE id = 3")?;
    wait_equal(&rig.db, "t", &rig.index("t"))?;
    pipeline.kill();
    rig.db.execute("ALTER TABLE t ADD c INT DEFAULT 7; DELETE FROM t WHERE id = 4")?;
    pipeline.restart()?;
    wait_equal(&rig.db, "t", &rig.index("t"))?;
    let found = rig.search.post(&format!("/{name}/_count"), &json!({"query": {"term": {"c": 7}}}))?;
    assert_eq!(found["count"], 19);
    rig.db.execute("TRUNCATE t; INSERT INTO t VALUES (1, 1, 1), (2, 2, 2)")?;
    wait_equal(&rig.db, "t", &rig.index("t"))?;
    ensure!(rig.search.get(&format!("/{name}"))?.get(&name).is_some(), "it was swapped without approval");

    rig.set("/spec/approvals", vec![swap]);
    rig.roll(&mut pipeline)?;
    pipeline.wait_for_log(&format!("{name} now points at {name}-r1"))?;
    rig.db.execute("UPDATE t SET n = 9")?;
    wait_equal(&rig.db, "t", &rig.index("t"))?;
    wait_healthy(&pipeline)
}

#[test]
fn an_old_index_that_can_not_take_a_new_type_is_reported_and_keeps_its_rows() -> Result<()> {
    let mut rig = Rig::new("CREATE TABLE t (id INT PRIMARY KEY, day DATE); INSERT INTO t VALUES (1, '2025-01-31')")?;
    rig.keep_only(SEARCH);
    let mut pipeline = rig.run()?;
    wait_equal(&rig.db, "t", &rig.index("t"))?;
    rig.db.execute("ALTER TABLE t MODIFY day INT; INSERT INTO t VALUES (2, 2)")?;
    wait_stopped(&pipeline, SEARCH, "t", "is stopped")?;
    let swap = awaiting_swap(&mut rig, &mut pipeline)?;
    assert_eq!(wait_stopped(&pipeline, SEARCH, "t", "out of date")?.reason.as_str(), "OldIndexOutdated");
    assert_eq!(rig.index("t").count()?, 1);

    rig.set("/spec/approvals", vec![swap]);
    rig.roll(&mut pipeline)?;
    wait_equal(&rig.db, "t", &rig.index("t"))?;
    wait_healthy(&pipeline)
}
