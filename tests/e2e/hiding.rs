//! Hiding fails closed: whatever happens to a table or the manifest, no hidden value reaches Kafka.

use anyhow::Result;
use serde_json::{Value, json};
use syncline_tests::*;

const SECRET: &str = "555-0100";
const TABLES: &str = "CREATE TABLE users (id INT PRIMARY KEY, phone TEXT, pin TEXT); INSERT INTO users VALUES (1, '555-0100', '555-0100');
    CREATE TABLE staff (id INT PRIMARY KEY, phone TEXT); INSERT INTO staff VALUES (1, '555-0100');
    CREATE TABLE items (id INT PRIMARY KEY); INSERT INTO items VALUES (1)";

fn shop() -> Result<Database> {
    let database = MySql::shared()?.database()?;
    database.execute(TABLES).map(|()| database)
}

/// `DB` in the entries stands for the database.
fn manifest(database: &Database, entries: Value) -> Result<Manifest> {
    let entries: Value = serde_json::from_str(&entries.to_string().replace("DB", &database.name))?;
    Ok(Capture::manifest(database)?.set("/spec/tables", entries))
}

fn hiding(from: &str) -> Value {
    json!({"from": from, "columns": {"mask": {"phone": "Redact"}, "exclude": ["pin"]}})
}

fn wait_for_row(capture: &Capture, table: &str, row: Value) -> Result<()> {
    wait_until(PATIENCE, &format!("{table} to have {row}"), || {
        let rows = capture.swept_rows()?.remove(table).unwrap_or_default();
        anyhow::ensure!(rows.iter().any(|it| Some(it) == row.as_object()), "it has {rows:?}");
        Ok(())
    })
}

#[track_caller]
fn assert_nothing_leaked(capture: &Capture) {
    let records = capture.topic.records().expect("the topic can be read");
    assert_eq!(records.iter().find(|record| record.value.contains(SECRET)).map(|it| &it.value), None);
}

#[track_caller]
fn assert_refused(manifest: &Manifest, text: &str) {
    let Outcome { code, output } = Syncline::check(manifest).expect("check runs");
    assert!(code == Some(1) && output.contains(text), "{output}");
}

#[test]
fn a_misspelt_name_holds_back_what_it_was_meant_to_hide() -> Result<()> {
    let database = shop()?;
    let misspelt = |table: &str| json!({"from": format!("DB.{table}"), "columns": {"exclude": ["phone"]}});
    for (entries, text) in [
        (json!([{"from": "DB.*", "columns": {"mask": {"phoen": "Redact"}, "exclude": ["pin"]}}]), "column phoen"),
        (json!([misspelt("staf"), {"from": "DB.*", "exclude": ["DB.users"]}]), "staf` matches no table"),
        (json!([{"from": "DB.*", "exclude": ["DB.users", "DB.Staff"]}]), "may be a typo"),
    ] {
        let capture = Capture::start(&database, manifest(&database, entries)?)?;
        assert_refused(&capture.manifest, text);
        capture.wait_for(text, |report| report.table_problems.iter().any(|it| it.message.contains(text)))?;
        database.execute("UPDATE staff SET id = id + 1")?;
        capture.wait_for_checkpoint()?;
        assert_nothing_leaked(&capture);
    }
    Ok(())
}

#[test]
fn an_entry_that_an_earlier_one_shadows_is_refused() -> Result<()> {
    let database = shop()?;
    assert_refused(&manifest(&database, json!([{"from": "DB.*"}, hiding("DB.users")]))?, "spec.tables[1]");
    assert_refused(&manifest(&database, json!([{"from": "DB.u*"}, hiding("DB.*s")]))?, "which comes first");
    Ok(())
}

#[test]
fn hiding_follows_a_renamed_column_across_restarts() -> Result<()> {
    let database = shop()?;
    let mut capture = Capture::copied(&database, manifest(&database, json!([hiding("DB.*")]))?)?;
    database.execute(
        "ALTER TABLE users RENAME COLUMN phone TO mobile; INSERT INTO users VALUES (2, '555-0100', '555-0100')",
    )?;
    wait_for_row(&capture, "users", json!({"id": 2, "mobile": "***"}))?;
    capture.reader.kill();
    database.execute(
        "ALTER TABLE users CHANGE pin code TEXT; UPDATE users SET id = id + 10; ALTER TABLE users RENAME COLUMN mobile TO tel, RENAME TO people;
         UPDATE people SET id = id + 10; DROP TABLE staff",
    )?;
    capture.reader.restart()?;
    wait_for_row(&capture, "people", json!({"id": 22, "tel": "***"}))?;
    capture.reader.restart()?;
    database.execute("INSERT INTO people VALUES (3, '555-0100', '555-0100')")?;
    wait_for_row(&capture, "people", json!({"id": 3, "tel": "***"}))?;
    database.execute("CREATE TABLE people_2 (PRIMARY KEY (id)) SELECT * FROM people")?;
    wait_for_row(&capture, "people_2", json!({"id": 3, "tel": "***"}))?;
    assert_eq!(capture.wait_for("the reader", |report| report.running)?.table_problems, []);
    assert_nothing_leaked(&capture);
    let Outcome { code, output } = Syncline::check(&capture.manifest)?;
    assert_eq!(code, Some(0), "{output}");
    Ok(())
}

#[test]
fn a_swap_that_loses_a_hidden_column_stops_the_table_until_the_manifest_hides_the_new_one() -> Result<()> {
    let database = shop()?;
    let mut capture = Capture::copied(&database, manifest(&database, json!([hiding("DB.*")]))?)?;
    database.execute(
        "CREATE TABLE _users_gho (id INT PRIMARY KEY, mobile TEXT, pin TEXT) SELECT id, phone AS mobile, pin FROM users;
         RENAME TABLE users TO _users_del, _users_gho TO users; UPDATE users SET id = 2",
    )?;
    assert!(capture.wait_for_problem("HidingInDoubt")?.contains("hidden column phone is gone"));
    assert_refused(&capture.manifest, "hidden column phone is gone");
    capture.reader.restart()?;
    capture.wait_for_problem("HidingInDoubt")?;
    capture.reader.restart_with(&capture.manifest.clone().set("/spec/tables/0/columns/mask/mobile", "Redact"))?;
    wait_for_row(&capture, "users", json!({"id": 2, "mobile": "***"}))?;
    assert_nothing_leaked(&capture);
    Ok(())
}

#[test]
fn a_table_renamed_into_a_wildcard_stays_hidden() -> Result<()> {
    let database = shop()?;
    let entries = json!([hiding("DB.users"), {"from": "DB.*", "exclude": ["DB.staff"]}]);
    let capture = Capture::copied(&database, manifest(&database, entries)?)?;
    database.execute("CREATE TABLE copy LIKE users; INSERT INTO copy SELECT * FROM users; RENAME TABLE users TO users_2026, staff TO staff_2026")?;
    wait_for_row(&capture, "copy", json!({"id": 1, "phone": "***"}))?;
    wait_for_row(&capture, "users_2026", json!({"id": 1, "phone": "***"}))?;
    assert!(capture.wait_for_problem("HidingInDoubt")?.contains("staff_2026"));
    assert_nothing_leaked(&capture);
    Ok(())
}

#[test]
fn names_are_compared_as_a_server_that_folds_them_does() -> Result<()> {
    let server = MySql::start(MySqlOptions::from_env()?.flag("--lower-case-table-names=1"))?;
    let database = server.database_named("shop")?;
    database.execute(&format!(
        "{TABLES}; CREATE TABLE Kinds (id INT PRIMARY KEY, name TEXT); INSERT INTO Kinds VALUES (1, 'old')"
    ))?;
    let lookup = json!({"from": "Shop.KINDS", "match": {"id": "id"}, "columns": {"name": "kind"}});
    let entries = json!([hiding("Shop.Users"), {"from": "shop.Items", "lookups": [lookup]}, {"from": "shop.*", "exclude": ["shop.Staff"]}]);
    let capture = Capture::copied(&database, manifest(&database, entries)?)?;
    database.execute(
        "UPDATE KINDS SET name = 'new'; TRUNCATE SHOP.USERS; INSERT INTO Users VALUES (2, '555-0100', NULL)",
    )?;
    wait_for_row(&capture, "items", json!({"id": 1, "kind": "new"}))?;
    wait_for_row(&capture, "users", json!({"id": 2, "phone": "***"}))?;
    assert_eq!(capture.swept_rows()?["users"].len(), 1);
    assert_nothing_leaked(&capture);
    let Outcome { code, output } = Syncline::check(&capture.manifest)?;
    assert_eq!(code, Some(0), "{output}");
    Ok(())
}
