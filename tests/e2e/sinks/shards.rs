//! Shards that a regular expression names.

use anyhow::Result;
use serde_json::json;
use syncline_tests::*;

#[test]
fn a_regular_expression_takes_the_shards_and_its_groups_name_their_targets() -> Result<()> {
    let (database, search) = (MySql::shared()?.database()?, Search::opensearch()?);
    let create = |table: &str| {
        database
            .execute(&format!("CREATE TABLE {table} (id INT PRIMARY KEY, pin INT); INSERT INTO {table} VALUES (1, 7)"))
    };
    ["order_0", "order_1", "order_99", "order_items", "item_0", "t_user"].into_iter().try_for_each(create)?;
    database.execute("CREATE VIEW recent AS SELECT id FROM order_0")?;
    let name = &database.name;
    let manifest = Manifest::new(&database, Kafka::shared()?).search_sink("search", search);
    let with_table = |table: &str| manifest.clone().set("/spec/tables", json!([{"from": format!("{name}.{table}")}]));
    Syncline::check_refuses(&with_table("order_[0-9]"), &["add `regex: true`"])?;
    Syncline::check_refuses(&with_table("recent"), &["recent is a view"])?;

    let shards = json!({"from": format!(r"{name}\.(order|item)_\d+"), "regex": true, "exclude": [r".*\.order_9\d"],
                        "to": format!("{name}_$1s"), "columns": {"exclude": ["pin"]}});
    let users = json!({"from": format!(r"{name}\.t_(\w+)"), "regex": true});
    let renamed = json!({"from": format!(r"{name}\.t_(?<rest>\w+)"), "regex": true, "to": format!("{name}_${{rest}}")});
    let manifest = manifest
        .set("/spec/tables", json!([shards, users]))
        .set("/spec/sinks/0/tables", json!([renamed, {"from": "*.*"}]));
    let mut pipeline = Syncline::run(&manifest)?;
    let wait_for_rows = |target: &str, count: usize| {
        wait_until(PATIENCE, target, || {
            let rows = search.index(&format!("{name}_{target}")).rows()?;
            anyhow::ensure!(rows.len() == count, "it has {rows:?}");
            Ok(rows)
        })
    };
    create("order_255")?;
    assert!(wait_for_rows("orders", 3)?.iter().all(|row| !row.contains_key("pin")));
    wait_for_rows("items", 1)?;
    wait_for_rows("user", 1)?;
    wait_equal(&database, "t_user", &search.index(&format!("{name}_user")))?;

    let recopy = json!([{"id": "low", "tables": [r".*\.order_\d"], "regex": true}]);
    pipeline.restart_with(&manifest.set("/spec/recopy", recopy))?;
    pipeline.wait_for_log("re-copy low covers 2 of")
}
