//! What keeps a table of documents waiting: a link with no index, a missing privilege, or a hidden column.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use syncline_tests::*;

use super::{SHOP, array, database, manifest, wait_for_documents, wait_for_item_ids, with_items};

const SECRET: &str = "555-0100";

fn ensure_nothing_leaked(capture: &Capture) -> Result<()> {
    let records = capture.topic.records()?;
    ensure!(records.iter().all(|record| !record.value.contains(SECRET)), "a hidden value is in the topic");
    Ok(())
}

#[test]
fn a_missing_index_is_refused_with_the_statement_that_adds_it() -> Result<()> {
    let database = database(&format!("{SHOP}; ALTER TABLE item ALTER INDEX order_id INVISIBLE"))?;
    let manifest = manifest(&database, json!([with_items(json!({"columns": {"include": ["id"]}}))]))?;
    let statement = format!("ALTER TABLE `{}`.`item` ADD INDEX (`order_id`);", database.name);
    Syncline::check_refuses(&manifest, &["children[0]", &statement])?;
    let capture = Capture::start(&database, manifest)?;
    assert!(capture.wait_for_problem("InvalidTransform")?.ends_with(&statement));
    database.execute(&statement)?;
    wait_for_item_ids(&capture, "t")
}

#[test]
fn check_covers_the_childrens_tables_privileges_and_lookups() -> Result<()> {
    let database = database(SHOP)?;
    let (name, product) =
        (&database.name, json!({"from": "DB.product", "match": {"product_id": "id"}, "columns": {"name": "product"}}));
    let manifest = manifest(&database, json!([with_items(json!({"lookups": [product]}))]))?;
    Syncline::check(&manifest)?.ensure(0, &[&format!("{name}.item has no index on product_id")])?;
    let misspelt = manifest.clone().set("/spec/tables/0/children/0/from", format!("{name}.items"));
    Syncline::check_refuses(&misspelt, &[&format!("children[0]: source shop has no table {name}.items")])?;

    database.execute(&format!(
        "CREATE USER {name} IDENTIFIED BY 'for-one-test'; GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO {name};
        GRANT SELECT ON t TO {name}"
    ))?;
    let limited = manifest
        .set("/spec/sources/0/mysql/user", &**name)
        .set_secret("/spec/sources/0/mysql/password", "for-one-test");
    let refused = Syncline::check_refuses(&limited, &[&format!("GRANT SELECT ON `{name}`.`item`")]);
    database.execute(&format!("DROP USER {name}")).and(refused.map(drop))
}

#[test]
fn a_childs_rules_follow_its_columns_through_a_rename() -> Result<()> {
    let database = database(&format!("{SHOP}; ALTER TABLE item ADD pin VARCHAR(9) DEFAULT '555-0100'"))?;
    let columns = json!({"exclude": ["pin", "order_id", "product_id", "price"], "mask": {"phone": "Redact"}});
    let capture = Capture::copied(&database, manifest(&database, json!([with_items(json!({"columns": columns}))]))?)?;
    let wait_for_masked = |columns: &[&str]| {
        let masked = columns.iter().map(|column| format!(", '{column}', IF({column} IS NULL, NULL, '***')"));
        let items = array(&format!("'id', id{}", String::from_iter(masked)), "item WHERE order_id = t.id", "id");
        let members = format!("'id', id, 'user_id', user_id, 'total', total, 'items', CAST({items} AS JSON)");
        wait_for_documents(&capture, &members, "t")
    };
    wait_for_masked(&["phone"])?;
    // The old names are there again, so no rule is left without a column.
    database.execute(
        "ALTER TABLE item RENAME COLUMN phone TO mobile, RENAME COLUMN pin TO old_pin, ADD phone TEXT, ADD pin TEXT",
    )?;
    wait_for_masked(&["mobile", "phone"])?;
    ensure_nothing_leaked(&capture)
}

#[test]
fn a_child_does_not_give_away_what_another_rule_hides() -> Result<()> {
    let database =
        database(&format!("{SHOP}; CREATE TABLE made LIKE item; ALTER TABLE made ADD digits TEXT AS (TRIM(phone))"))?;
    let own = |columns: Value| json!({"from": "DB.item", "columns": columns});
    let (shown, masked) = (with_items(json!({})), json!({"mask": {"phone": "Redact"}}));
    let looked_up =
        json!({"lookups": [{"from": "DB.product", "match": {"product_id": "id"}, "columns": {"name": "product"}}]});
    for (entries, text) in [
        (
            json!([shown, own(json!({"include": ["order_id", "product_id", "price"]}))]),
            "its column items.phone, which is taken from",
        ),
        (
            json!([shown, {"from": "DB.*", "exclude": ["DB.item", "DB.made"], "columns": masked}]),
            "items.phone, which is taken",
        ),
        (json!([shown, own(json!({"exclude": ["phoen"]}))]), "held back with its child"),
        (json!([shown, {"from": "DB.ite*", "columns": {"exclude": ["phoen"]}}]), "held back with its child"),
        (json!([with_items(json!({"columns": {"exclude": ["phoen"]}}))]), "there is no column phoen"),
        (json!([with_items(json!({"from": "DB.made", "columns": masked}))]), "generated from the hidden column phone"),
        (
            json!([with_items(looked_up), {"from": "DB.product", "columns": {"exclude": ["name"]}}]),
            "looked up from the hidden",
        ),
    ] {
        Syncline::check_refuses(&manifest(&database, entries)?, &[text])?;
    }
    let of_sink = manifest(&database, json!([shown]))?.search_sink("search", Search::opensearch()?).set(
        "/spec/sinks/0/tables",
        json!([{"from": format!("{}.item", database.name), "columns": masked}, {"from": format!("{}.t", database.name)}]),
    );
    Syncline::check_refuses(&of_sink, &["would show in sink search its column items.phone"])?;
    Syncline::check(&manifest(&database, json!([with_items(json!({"columns": masked})), own(masked.clone())]))?)?
        .ensure(0, &[])?;

    let mut capture = Capture::start(&database, manifest(&database, json!([shown, own(masked)]))?)?;
    let message = capture.wait_for_problem("HidingInDoubt")?;
    database.execute("UPDATE item SET price = price + 1; UPDATE t SET total = 1")?;
    capture.wait_for_checkpoint()?;
    ensure_nothing_leaked(&capture)?;
    let approved = capture.manifest.clone().set("/spec/approvals", json!([message.rsplit(' ').next()]));
    capture.reader.restart_with(&approved)?;
    wait_until(PATIENCE, "the approved column", || {
        ensure!(capture.records("t")?.iter().any(|record| record.value.contains(SECRET)), "no document has it");
        Ok(())
    })
}
