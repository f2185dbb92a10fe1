//! Tables, and changes to them.

use anyhow::Result;
use serde_json::json;
use syncline_tests::*;

use super::{LAYOUT, ONE_REPLICA, Target, assert_failed, row};

const PARTIAL: [(&str, &str); 2] = [("partial_columns", "true"), ("columns", "id,name,version")];

fn last_job(target: &Target, table: &str) -> Result<serde_json::Value> {
    let jobs = format!("SHOW ALTER TABLE COLUMN FROM {} WHERE TableName = '{table}'", target.database);
    Ok(target.sql(&format!("{jobs} ORDER BY CreateTime DESC LIMIT 1"))?[0]["State"].clone())
}

#[test]
fn ddl_that_doris_refuses_is_refused() -> Result<()> {
    let double = DorisDouble::start()?;
    let target = Target::create(&double)?;
    let database = &target.database;
    let create = |columns: &str| format!("CREATE TABLE {database}.u ({columns}) {LAYOUT} {ONE_REPLICA}");
    let alter = |change: &str| format!("ALTER TABLE {database}.t {change}");
    for (statement, reason) in [
        (create("a INT, id INT"), "ordered prefix"),
        (create("id STRING"), "key column"),
        (create("id INT, a VARCHAR(65534)"), "Unsupported data type"),
        (create("id INT, a DECIMAL(39,0)"), "Unsupported data type"),
        (create("id INT, a TIME"), "Unsupported data type"),
        (create("id INT, `名` INT"), "Incorrect column name"),
        (format!("CREATE TABLE {database}.u (id INT) {LAYOUT}"), "replication num is 3"),
        (alter("DROP COLUMN id"), "key column"),
        (alter("ADD COLUMN name INT"), "already exists"),
        (alter("ADD COLUMN a INT NOT NULL"), "default value"),
        (alter("MODIFY COLUMN name VARCHAR(5)"), "shorten"),
        (alter("MODIFY COLUMN name VARCHAR(6) NOT NULL"), "non-nullable"),
        (alter("MODIFY COLUMN name VARCHAR(6)"), "Nothing is changed"),
        (alter("MODIFY COLUMN name VARCHAR(9) DEFAULT 'a'"), "default value"),
        (alter("MODIFY COLUMN version LARGEINT NOT NULL"), "sequence column"),
        (alter("RENAME COLUMN name day"), "already used"),
        (alter("ADD COLUMN j JSON DEFAULT '{}'"), "just support null"),
        (format!("CREATE TABLE {database}.{} (id INT) {LAYOUT}", "t".repeat(65)), "table_name_length_limit"),
    ] {
        target.refuses(&statement, reason);
    }
    Ok(())
}

#[test]
fn schema_changes_and_deletes_act_on_stored_rows() -> Result<()> {
    let double = DorisDouble::start()?;
    let target = Target::create(&double)?;
    target.load(&[], &[row(1, 1, "a"), row(2, 2, "b"), row(3, 3, "c")])?;
    let table = double.table(&target.database, "t").name;
    double.sql(&format!("ALTER TABLE {table} ADD COLUMN size INT NULL DEFAULT '7'"))?;
    double.sql(&format!("ALTER TABLE {table} RENAME COLUMN name title"))?;
    double.sql(&format!("DELETE FROM {table} WHERE version < 2 OR (title = 'c' AND day IS NULL)"))?;
    assert_eq!(target.select("title, size")?, json!([{"title": "b", "size": "7"}]));
    assert_eq!(double.sql(&format!("SELECT MAX(version) AS v FROM {table}"))?[0]["v"], "2");
    Ok(())
}

#[test]
fn a_default_keeps_its_escapes_and_a_new_definition_erases_the_comment() -> Result<()> {
    let double = DorisDouble::start()?;
    let target = Target::create(&double)?;
    target.load(&[], &[row(1, 1, "a")])?;
    target.sql(r"ALTER TABLE {t} ADD COLUMN note STRING DEFAULT 'it\'s'")?;
    assert_eq!(target.select("note")?, json!([{"note": r"it\'s"}]));

    let comment = || anyhow::Ok(target.sql("SHOW FULL COLUMNS FROM {t}")?[1]["Comment"].take());
    target.sql(r"ALTER TABLE {t} MODIFY COLUMN name COMMENT 'it\'s'")?;
    assert_eq!(comment()?, "it's");
    target.sql("ALTER TABLE {t} MODIFY COLUMN name VARCHAR(9)")?;
    assert_eq!(comment()?, "");
    Ok(())
}

#[test]
fn a_rewrite_shuts_out_all_but_whole_rows_and_may_be_cancelled() -> Result<()> {
    let double = DorisDouble::start()?;
    let target = Target::create(&double)?;
    double.hold_schema_changes(true);
    double.cancel_next_schema_change("a backend has restarted");
    target.sql("ALTER TABLE {t} MODIFY COLUMN name STRING")?;
    assert_eq!(last_job(&target, "t")?, "RUNNING");
    target.refuses("ALTER TABLE {t} ADD COLUMN n INT", "is not NORMAL");
    target.refuses("DELETE FROM {t} WHERE id = 1", "doing schema change");
    target.refuses("DROP TABLE {t}", "cannot be dropped");
    assert_failed(&target.load(&PARTIAL, &[row(1, 1, "a")])?, "doing schema change");
    assert_failed(&target.load(&[("group_commit", "sync_mode")], &[row(1, 1, "a")])?, "blocked on schema change");
    assert_eq!(target.load(&[], &[row(1, 1, "a")])?["Status"], "Success");

    double.hold_schema_changes(false);
    assert_eq!(last_job(&target, "t")?, "CANCELLED");
    target.sql("ALTER TABLE {t} MODIFY COLUMN name JSON")?;
    assert_eq!(last_job(&target, "t")?, "CANCELLED", "the row's name is no JSON");
    assert_eq!(target.sql("DESC {t}")?[1]["Type"], "varchar(6)");
    Ok(())
}

#[test]
fn a_table_name_may_be_stored_in_lower_case_and_its_jobs_are_found_only_so() -> Result<()> {
    let double = DorisDouble::with(DorisSettings { lower_case_table_names: 1, ..DorisSettings::default() })?;
    let target = Target::create(&double)?;
    target.sql(&format!("ALTER TABLE {}.T ADD COLUMN n INT", target.database))?;
    assert_eq!([last_job(&target, "T")?, last_job(&target, "t")?], [json!(null), json!("FINISHED")]);
    Ok(())
}

#[test]
fn an_auto_increment_column_fills_itself_and_stays_so() -> Result<()> {
    let double = DorisDouble::start()?;
    let target = Target::create(&double)?;
    target.sql("DROP TABLE {t}")?;
    target
        .sql(&format!("CREATE TABLE {{t}} (id INT, serial BIGINT NOT NULL AUTO_INCREMENT) {LAYOUT} {ONE_REPLICA}"))?;
    target.load(&[], &[row(7, 1, "a")])?;
    assert_eq!(target.select("serial")?, json!([{"serial": "1"}]));
    assert_eq!(target.sql("DESC {t}")?[1]["Extra"], "NONE,AUTO_INCREMENT");
    target.refuses("ALTER TABLE {t} MODIFY COLUMN serial BIGINT NULL", "auto-increment attribute");
    Ok(())
}

#[test]
fn a_materialized_view_forbids_partial_updates() -> Result<()> {
    let double = DorisDouble::start()?;
    let target = Target::create(&double)?;
    target.sql("CREATE MATERIALIZED VIEW by_name AS SELECT name, id FROM {t}")?;
    assert_failed(&target.load(&PARTIAL, &[row(1, 1, "a")])?, "sync materialized view");
    assert_eq!(target.sql("DESC {t} ALL")?[7]["IndexName"], "by_name");
    target.refuses("ALTER TABLE {t} DROP COLUMN name", "contained by mv");
    Ok(())
}

#[test]
fn replicas_need_live_backends() -> Result<()> {
    let double = DorisDouble::with(DorisSettings { backends: 3, ..DorisSettings::default() })?;
    let target = Target::create(&double)?;
    double.set_live_backends(2);
    target.refuses(&format!("CREATE TABLE {{t}}3 (id INT) {LAYOUT}"), "available backend num is 2");
    let health: serde_json::Value = double.http.get(format!("{}/api/health", double.url)).send()?.json()?;
    assert_eq!(health["data"], json!({"total_backend_num": 3, "online_backend_num": 2}));
    Ok(())
}
