//! The DDL, sweeps and reads of the Doris sink.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use syncline_tests::*;

use super::{
    doris::doris_only,
    doris_loads::make_table,
    doris_servers::{of_release, statements},
    rig::*,
};

const NO_DIFFERENCE: &str = "0 rows missing, 0 extra, 0 different";

fn synced(rig: &Rig) -> Result<Syncline> {
    let pipeline = rig.run()?;
    wait_equal(&rig.db, "t", &rig.table("t"))?;
    rig.wait_until_settled().map(|()| pipeline)
}

fn change(rig: &Rig, sql: &str) -> Result<()> {
    rig.db.execute(sql).and_then(|()| wait_equal(&rig.db, "t", &rig.table("t")))
}

#[test]
fn ddl_that_meets_an_unknown_error_or_a_lost_answer_is_tried_again() -> Result<()> {
    let doris = DorisDouble::start()?;
    doris.fail_next_statement("CREATE TABLE", StatementFault::Error("Task was rejected"));
    doris.fail_next_statement("ADD COLUMN", StatementFault::Error("something new"));
    doris.fail_next_statement("MODIFY COLUMN", StatementFault::DisconnectAfter);
    let rig = doris_only(&doris, &numbers("t", 3))?;
    let pipeline = synced(&rig)?;
    change(&rig, "ALTER TABLE t MODIFY n BIGINT, ADD c INT; UPDATE t SET c = 1")?;
    assert_eq!(["ADD COLUMN", "MODIFY COLUMN"].map(|text| statements(&doris, text).len()), [2, 1]);
    assert!(!pipeline.log().contains("TableStopped"));
    Ok(())
}

#[test]
fn a_rewrite_is_awaited_under_a_lower_cased_name_and_an_auto_increment_column_is_left_alone() -> Result<()> {
    let doris = DorisDouble::with(DorisSettings { lower_case_table_names: 1, ..DorisSettings::default() })?;
    let mut rig = doris_only(&doris, &numbers("t", 3))?;
    make_table(&rig, "id BIGINT NOT NULL, n INT NULL, serial BIGINT NOT NULL AUTO_INCREMENT", "")?;
    rig.manifest = rig.manifest.clone().unset("/spec/tables").table_to("t", &rig.manifest.target("t").to_uppercase());
    let pipeline = synced(&rig)?;
    doris.hold_schema_changes(true);
    let asked = statements(&doris, "SHOW ALTER").len();
    rig.db.execute("ALTER TABLE t MODIFY n BIGINT; INSERT INTO t VALUES (4, 1 << 40)")?;
    wait_until(PATIENCE, "the loader to ask about its job twice", || {
        ensure!(statements(&doris, "SHOW ALTER").len() >= asked + 3);
        Ok(())
    })?;
    doris.hold_schema_changes(false);
    wait_equal(&rig.db, "t", &rig.table("t"))?;
    assert!(!pipeline.log().contains("TableStopped") && statements(&doris, "MODIFY COLUMN `serial`").is_empty());
    Ok(())
}

#[test]
fn a_sweep_deletes_a_range_of_keys_at_a_time_and_a_smaller_one_after_a_timeout() -> Result<()> {
    let doris = DorisDouble::start()?;
    let schema = format!("CREATE TABLE t (n INT, id INT, PRIMARY KEY (n, id)); {}", fill("t", 1, 6000));
    let mut rig = doris_only(&doris, &format!("{schema} UPDATE t SET n = id % 7"))?;
    rig.set("/spec/sinks/0/loader/retry/requestTimeout", "2s");
    let _pipeline = synced(&rig)?;
    doris.hold_statements(Some("DELETE"));
    rig.db.execute("TRUNCATE t; INSERT INTO t VALUES (0, 7), (6, 5998)")?;
    wait_until(PATIENCE, "a DELETE of a range", || {
        ensure!(!statements(&doris, "`id` <= ").is_empty());
        Ok(())
    })?;
    doris.hold_statements(None);
    wait_equal(&rig.db, "t", &rig.table("t"))?;
    rig.wait_until_settled()?;
    assert!(!statements(&doris, "OFFSET 2499").is_empty() && !statements(&doris, "SET query_timeout = 2,").is_empty());
    compare(&SourceTable::read(&rig.db, "t")?, &rig.table("t"))
}

#[test]
fn wide_rows_are_read_back_in_pages_of_bounded_size() -> Result<()> {
    let doris = DorisDouble::start()?;
    let wide = "ALTER TABLE t ADD body MEDIUMTEXT; UPDATE t SET body = REPEAT('x', 500000)";
    let rig = doris_only(&doris, &(numbers("t", 20) + wide))?;
    let _pipeline = synced(&rig)?;
    rig.load_into_doris("t", &json!({"id": 99, "_syncline_version": 1}))?;
    verify_says(&rig.manifest, 1, "0 rows missing, 1 extra, 0 different")?;
    assert!(statements(&doris, "ORDER BY `id`").iter().any(|page| page.ends_with("LIMIT 16")));
    Ok(())
}

#[test]
fn floats_that_doris_prints_short_are_no_difference() -> Result<()> {
    let doris = of_release(DorisRelease::V4_0)?;
    let schema =
        "CREATE TABLE t (id INT PRIMARY KEY, f FLOAT, d DOUBLE); INSERT INTO t VALUES (1, 16777215, 0.1e0 + 0.2e0)";
    let rig = doris_only(&doris, schema)?;
    let _pipeline = synced(&rig)?;
    verify_says(&rig.manifest, 0, NO_DIFFERENCE)?;
    rig.db.execute("SET sql_log_bin = 0; UPDATE t SET d = 0.300000000001")?;
    verify_says(&rig.manifest, 1, "1 different")
}

#[test]
fn comments_follow_mysql_and_those_written_in_doris_stay() -> Result<()> {
    let doris = DorisDouble::start()?;
    let schema = r"CREATE TABLE t (id INT PRIMARY KEY COMMENT 'it''s \\ é', n INT, m INT COMMENT 'old') COMMENT 'first';
        INSERT INTO t VALUES (1, 1, 1)";
    let rig = doris_only(&doris, schema)?;
    let (_pipeline, table) = (synced(&rig)?, rig.table("t").name);
    let wait_comments = |of_table: &str, of_columns: Value| {
        wait_until(PATIENCE, "the comments", || {
            let columns = doris.sql(&format!("SHOW FULL COLUMNS FROM {table}"))?;
            let comments: Value = columns.iter().map(|column| column["Comment"].clone()).collect();
            let created = doris.sql(&format!("SHOW CREATE TABLE {table}"))?[0]["Create Table"].to_string();
            ensure!(comments == of_columns && created.contains(&format!("COMMENT '{of_table}'")), "{created}");
            Ok(())
        })
    };
    wait_comments("first", json!([r"it's \ é", "", "old", ""]))?;
    doris.sql(&format!("ALTER TABLE {table} MODIFY COLUMN n COMMENT 'by an analyst'"))?;
    rig.db.execute(
        "ALTER TABLE t MODIFY n BIGINT COMMENT 'by MySQL', MODIFY m INT COMMENT 'new', ADD c INT COMMENT 'added', \
         COMMENT 'second'",
    )?;
    wait_comments("second", json!([r"it's \ é", "by an analyst", "new", "", "added"]))
}

#[test]
fn a_default_and_a_new_name_change_only_metadata_and_a_dropped_default_fills_no_row() -> Result<()> {
    let doris = DorisDouble::start()?;
    let rig = doris_only(&doris, &numbers("t", 50))?;
    let _pipeline = synced(&rig)?;
    let loaded = || doris.loads().iter().map(|load| load.rows).sum::<usize>();
    let before = loaded();
    change(&rig, "ALTER TABLE t ADD state VARCHAR(9) DEFAULT 'new', ADD at DATETIME DEFAULT '2025-01-31 08:00:00'")?;
    change(&rig, "ALTER TABLE t RENAME COLUMN n TO amount; INSERT INTO t VALUES (51, 1, NULL, NULL)")?;
    rig.wait_until_settled()?;
    assert_eq!((loaded() - before, statements(&doris, "RENAME COLUMN `n` `amount`").len()), (1, 1));
    verify_says(&rig.manifest, 0, NO_DIFFERENCE)?;

    change(&rig, "ALTER TABLE t DROP state; INSERT INTO t VALUES (52, 1, NULL)")?;
    assert_eq!([1, 52].map(|id| cell(&rig.table("t"), id, "state").ok()), [Some(Some("new".into())), Some(None)]);
    Ok(())
}

#[test]
fn casts_and_children_get_doris_types_and_columns_change_into_them() -> Result<()> {
    let schema = r#"CREATE TABLE t (id INT PRIMARY KEY, attrs JSON, active TINYINT(1), tags SET('a', 'b'), place POINT);
        CREATE TABLE item (id INT PRIMARY KEY, t_id INT, price DECIMAL(6, 2), KEY (t_id));
        INSERT INTO t VALUES (1, '{"color": "red", "size": 1.0}', 1, 'a,b', POINT(1.5, 2)), (2, '"7"', 0, '', NULL),
            (3, 'true', NULL, NULL, NULL);
        INSERT INTO item VALUES (1, 1, 9.50)"#;
    let mut rig = doris_only(Doris::shared()?, schema)?;
    rig.set("/spec/tables/0/from", format!("{}.t", rig.db.name));
    let mut pipeline = synced(&rig)?;
    rig.set(
        "/spec/tables/0/columns/cast",
        json!({"attrs": "json", "active": "boolean", "tags": "list", "place": "point"}),
    );
    let children = json!([{"from": format!("{}.item", rig.db.name), "match": {"id": "t_id"}, "as": "items"}]);
    rig.set("/spec/tables/0/children", children);
    rig.roll(&mut pipeline)?;
    let wait_for_documents = |rig: &Rig| {
        let read = |id, column| -> Result<Value> {
            Ok(serde_json::from_str(&cell(&rig.table("t"), id, column)?.unwrap_or_else(|| "null".into()))?)
        };
        wait_until(PATIENCE, "the rows to be copied again", || {
            let found = json!([read(1, "attrs")?["color"], read(2, "attrs")?, read(3, "attrs")?, read(1, "tags")?]);
            ensure!(found == json!(["red", "7", true, ["a", "b"]]), "{found}");
            ensure!(read(1, "place")?["lon"] == 1.5 && read(1, "active")? == 1 && read(2, "items")? == json!([]));
            ensure!(read(1, "items")?[0]["id"] == 1);
            Ok(())
        })?;
        rig.wait_until_settled().and_then(|()| verify_says(&rig.manifest, 0, NO_DIFFERENCE))?;
        let types = rig.doris_types("t")?;
        anyhow::Ok(["attrs", "active", "tags", "place", "items"].map(|column| types[column].clone()))
    };
    assert_eq!(wait_for_documents(&rig)?, ["json", "tinyint", "varchar(65533)", "json", "json"]);
    rig.drop_doris_table("t")?;
    rig.db.execute("INSERT INTO t (id) VALUES (4)")?;
    assert_eq!(wait_for_documents(&rig)?, ["json", "boolean", "json", "json", "json"]);
    Ok(())
}
