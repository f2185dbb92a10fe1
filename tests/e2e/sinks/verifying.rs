//! `syncline verify`, under live writes and beside another writer.

use anyhow::Result;
use serde_json::json;
use syncline_tests::*;

use super::rig::*;

#[test]
fn keys_in_any_collation_raise_no_false_alarm() -> Result<()> {
    let rig = Rig::new(
        "CREATE TABLE t (id VARCHAR(9) COLLATE utf8mb4_0900_ai_ci PRIMARY KEY, n INT);
        INSERT INTO t VALUES ('a', 1), ('B', 2), ('é', 3), ('Z', 4), ('_', 5), ('10', 6), ('9', 7)",
    )?;
    let _pipeline = rig.synced(&["t"])?;
    assert_eq!(verify(&rig.manifest, &[])?.code, Some(0));
    // MySQL takes this for the key `a`, and the sink does not.
    rig.search.put(&format!("/{}/_doc/A?refresh", rig.index("t").name), &json!({"id": "A", "n": 1}))?;
    let Outcome { code, output } = verify(&rig.manifest, &[])?;
    assert!(
        code == Some(1) && output.contains("0 rows missing, 1 extra, 0 different") && output.contains(r#""A"]"#),
        "{output}"
    );
    assert_eq!(verify(&rig.manifest, &["--repair"])?.code, Some(0));
    rig.wait_equal("t")
}

#[test]
fn hot_rows_raise_no_false_alarm() -> Result<()> {
    let (rig, orders) = Rig::orders(Doris::shared()?, 30)?;
    let _pipeline = rig.synced(&[Orders::TABLE])?;
    let _writer = orders.keep_writing()?;
    let Outcome { code, output } = verify(&rig.manifest, &[])?;
    assert_eq!(code, Some(0), "{output}");
    Ok(())
}

#[test]
fn a_pipeline_that_is_not_running_is_not_called_different() -> Result<()> {
    let rig = Rig::new(&numbers("t", 3))?;
    rig.synced(&["t"])?.daemon.terminate()?;
    rig.db.execute("UPDATE t SET n = 0")?;
    let Outcome { code, output } = verify(&rig.manifest, &["--timeout", "1s"])?;
    assert!(code == Some(2) && output.contains("the reader of source shop to catch up"), "{output}");
    Ok(())
}
