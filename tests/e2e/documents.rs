//! Rows with their children. What a document should hold is worked out by MySQL, in SQL.

mod refusals;

use std::{
    sync::atomic::{AtomicBool, Ordering},
    thread,
};

use anyhow::{Result, ensure};
use mysql::prelude::Queryable;
use serde_json::{Value, json};
use syncline_tests::*;

const SHOP: &str = "
    CREATE TABLE city (id INT PRIMARY KEY, name TEXT);
    CREATE TABLE user (id INT PRIMARY KEY, name TEXT, city_id INT, KEY (city_id));
    CREATE TABLE product (id INT PRIMARY KEY, name TEXT);
    CREATE TABLE t (id INT PRIMARY KEY, user_id INT, total INT, KEY (user_id));
    CREATE TABLE item (id INT PRIMARY KEY, order_id BIGINT, product_id INT, price INT, phone TEXT, KEY (order_id));
    INSERT INTO city VALUES (1, '上海'), (2, 'Köln');
    INSERT INTO user VALUES (1, 'Ann', 1), (2, 'Bo', NULL), (3, 'Cy', 2);
    INSERT INTO product VALUES (1, 'pen'), (2, 'ink');
    INSERT INTO t VALUES (1, 1, 6), (2, 2, 0), (3, 3, 4), (4, 9, 0), (5, NULL, 0);
    INSERT INTO item VALUES (30, 1, 1, 1, '555-0100'), (4, 1, 2, 2, NULL), (100, 1, 7, 3, NULL), (5, 3, NULL, 4, '555-0100'),
        (6, 77, 1, 5, NULL), (7, NULL, 1, 6, NULL)";

fn database(sql: &str) -> Result<Database> {
    let database = MySql::shared()?.database()?;
    database.execute(sql).map(|()| database)
}

/// `DB` in the entries stands for the database.
fn manifest(database: &Database, entries: Value) -> Result<Manifest> {
    let entries: Value = serde_json::from_str(&entries.to_string().replace("DB", &database.name))?;
    Ok(Capture::manifest(database)?.set("/spec/tables", entries))
}

/// The entry for `t` with its items, which have these fields too.
fn with_items(fields: Value) -> Value {
    let mut items = json!({"from": "DB.item", "match": {"id": "order_id"}, "as": "items"});
    fields.as_object().into_iter().flatten().for_each(|(name, value)| items[name] = value.clone());
    json!({"from": "DB.t", "children": [items]})
}

/// A subquery for an array of objects. Only as a window function does JSON_ARRAYAGG promise an order.
fn array(members: &str, rows: &str, order: &str) -> String {
    let window = format!("ORDER BY {order} ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING");
    format!("IFNULL((SELECT JSON_ARRAYAGG(JSON_OBJECT({members})) OVER ({window}) FROM {rows} LIMIT 1), JSON_ARRAY()) ")
}

/// Waits until the documents of `t` are the objects with these members that MySQL makes of these rows.
fn wait_for_documents(capture: &Capture, members: &str, rows: &str) -> Result<()> {
    let expected: String =
        capture.database.value(&format!("SELECT JSON_ARRAYAGG(JSON_OBJECT({members})) FROM {rows}"))?;
    let mut expected: Vec<Row> = serde_json::from_str(&expected)?;
    expected.sort_by_key(|document| document["id"].as_i64());
    wait_until(PATIENCE, "the documents to be MySQL's", || {
        let mut found = capture.swept_rows()?.remove("t").unwrap_or_default();
        found.sort_by_key(|document| document["id"].as_i64());
        ensure!(
            found == expected,
            "they are {:.2000}, and not {:.2000}",
            json!(found).to_string(),
            json!(expected).to_string()
        );
        Ok(())
    })
}

/// For orders that have only their items' ids.
fn wait_for_item_ids(capture: &Capture, orders: &str) -> Result<()> {
    let items = array("'id', id", "item WHERE order_id = t.id", "id");
    let members = format!("'id', id, 'user_id', user_id, 'total', total, 'items', CAST({items} AS JSON)");
    wait_for_documents(capture, &members, orders)
}

#[test]
fn a_document_has_three_levels_of_children_with_their_lookups() -> Result<()> {
    let database = database(&format!(
        "{SHOP}; CREATE TABLE parcel (id INT PRIMARY KEY, item_id INT, is_lost BOOL, KEY (item_id));
        CREATE TABLE scan (parcel_id INT, at DATE, city_id INT, PRIMARY KEY (parcel_id, at));
        CREATE TABLE address (id INT PRIMARY KEY, city_id INT, KEY (city_id));
        INSERT INTO parcel VALUES (2, 30, 0), (1, 30, 1), (3, 5, 0); INSERT INTO address VALUES (1, 1), (2, 1), (3, 2);
        INSERT INTO scan VALUES (2, '2025-02-01', 2), (2, '2025-01-01', 1), (3, '2025-03-01', 9)"
    ))?;
    let city = json!({"from": "DB.city", "match": {"city_id": "id"}, "columns": {"name": "city"}});
    let scans = json!({"from": "DB.scan", "match": {"id": "parcel_id"}, "as": "scans", "lookups": [city], "columns": {"include": ["at"]}});
    let parcels = json!({
        "from": "DB.parcel", "match": {"id": "item_id"}, "as": "parcels", "children": [scans],
        "columns": {"include": ["is_lost"], "cast": {"is_lost": "boolean"}},
    });
    let mut entry = with_items(json!({
        "lookups": [{"from": "DB.product", "match": {"product_id": "id"}, "columns": {"name": "product"}}],
        "filter": "row.price != 2",
        "columns": {
            "include": ["id"], "rename": {"id": "line"},
            "computed": [{"name": "cents", "type": "bigint", "expression": "row.price * 100"}],
        },
        "children": [parcels],
    }));
    entry["lookups"] =
        json!([{"from": "DB.user", "match": {"user_id": "id"}, "columns": {"city_id": "city_id"}}, city]);
    entry["columns"] = json!({"exclude": ["total", "city_id"]});
    let nearby =
        json!({"from": "DB.address", "match": {"city_id": "city_id"}, "as": "nearby", "columns": {"include": ["id"]}});
    entry["children"] = json!([entry["children"][0], nearby]);
    let capture = Capture::copied(&database, manifest(&database, json!([entry]))?)?;

    let scans =
        array("'at', at, 'city', c.name", "scan LEFT JOIN city c ON c.id = city_id WHERE parcel_id = parcel.id", "at");
    let parcels = format!("'is_lost', is_lost = 1, 'scans', CAST({scans} AS JSON)");
    let parcels = array(&parcels, "parcel WHERE item_id = i.id", "parcel.id");
    let items = array(
        &format!("'line', i.id, 'product', p.name, 'cents', price * 100, 'parcels', CAST({parcels} AS JSON)"),
        "item i LEFT JOIN product p ON p.id = product_id WHERE order_id = t.id AND price != 2",
        "i.id",
    );
    let nearby = array("'id', address.id", "address WHERE address.city_id = u.city_id", "address.id");
    let members = format!(
        "'id', t.id, 'user_id', user_id, 'city', city.name, 'items', CAST({items} AS JSON), 'nearby', CAST({nearby} AS JSON)"
    );
    let orders = "t LEFT JOIN user u ON u.id = user_id LEFT JOIN city ON city.id = u.city_id";
    wait_for_documents(&capture, &members, orders)?;
    for change in [
        "UPDATE city SET name = 'Bonn' WHERE id = 2; INSERT INTO product VALUES (7, 'pad')",
        "UPDATE parcel SET item_id = 100 WHERE id = 2; UPDATE user SET city_id = 1 WHERE id = 2",
        "UPDATE item SET order_id = 4 WHERE id = 100; DELETE FROM scan WHERE city_id = 1; DELETE FROM t WHERE id = 3",
    ] {
        database.execute(change)?;
        wait_for_documents(&capture, &members, orders)?;
    }
    Ok(())
}

#[test]
fn a_lookup_matches_on_an_earlier_lookups_column_in_a_table_without_children() -> Result<()> {
    let database = database(SHOP)?;
    let lookups = json!([
        {"from": "DB.user", "match": {"user_id": "id"}, "columns": {"name": "buyer", "city_id": "home"}},
        {"from": "DB.city", "match": {"home": "id"}, "columns": {"name": "city"}},
    ]);
    let entry = json!({"from": "DB.t", "lookups": lookups, "columns": {"exclude": ["home", "total"]}});
    let capture = Capture::copied(&database, manifest(&database, json!([entry]))?)?;
    for change in ["DO 0", "UPDATE city SET name = 'Bonn' WHERE id = 2", "UPDATE user SET city_id = 2 WHERE id = 1"] {
        database.execute(change)?;
        let orders = "t LEFT JOIN user u ON u.id = user_id LEFT JOIN city c ON c.id = city_id";
        wait_for_documents(&capture, "'id', t.id, 'user_id', user_id, 'buyer', u.name, 'city', c.name", orders)?;
    }
    Ok(())
}

#[test]
fn a_lookup_with_a_source_completes_a_document_from_the_cache() -> Result<()> {
    let database = database(SHOP)?;
    let mut entry = with_items(json!({"columns": {"include": ["id"]}}));
    entry["lookups"] = json!([{"from": "DB.user", "source": Manifest::SOURCE, "match": {"user_id": "id"}, "columns": {"name": "buyer"}}]);
    entry["columns"] = json!({"exclude": ["total"]});
    let capture = Capture::copied(&database, manifest(&database, json!([entry]))?)?;
    let items = array("'id', item.id", "item WHERE order_id = t.id", "item.id");
    let members = format!("'id', t.id, 'user_id', user_id, 'buyer', name, 'items', CAST({items} AS JSON)");
    for change in
        ["DO 0", "UPDATE user SET name = 'Al' WHERE id = 1", "UPDATE t SET user_id = 3; DELETE FROM item WHERE id = 4"]
    {
        database.execute(change)?;
        wait_for_documents(&capture, &members, "t LEFT JOIN user ON user.id = user_id")?;
    }
    Ok(())
}

#[test]
fn mysql_matches_and_orders_text_and_composite_keys() -> Result<()> {
    let database = database(
        "CREATE TABLE t (id INT, shop VARCHAR(9), code VARCHAR(9), PRIMARY KEY (id, shop), KEY (code, shop));
        CREATE TABLE item (shop VARCHAR(9), code VARCHAR(9), line VARCHAR(500) COLLATE utf8mb4_bin, tag VARCHAR(9), PRIMARY KEY (tag, line), KEY (shop, code));
        CREATE TABLE note (id INT PRIMARY KEY, tag VARCHAR(9), KEY (tag));
        INSERT INTO t VALUES (1, 'a', 'café'), (2, 'A', 'CAFE'), (3, 'b', 'café'), (4, 'a', NULL);
        INSERT INTO item VALUES ('A', 'Cafe', '', 'Z'), ('a', 'café', '', 'é'), ('á', 'CAFÉ', '', '_'), ('b', 'cafe', '', 'B'), ('a', NULL, '', 'n'),
            ('a', 'cafe', CONCAT(REPEAT('x', 499), 'b'), 'long'), ('a', 'cafe', CONCAT(REPEAT('x', 499), 'a'), 'long');
        INSERT INTO note VALUES (2, 'E'), (1, 'e'), (3, 'z')",
    )?;
    let notes = json!({"from": "DB.note", "match": {"tag": "tag"}, "as": "notes", "columns": {"include": ["id"]}});
    let link = json!({"shop": "shop", "code": "code"});
    let entry = with_items(json!({"match": link, "columns": {"include": ["tag", "line"]}, "children": [notes]}));
    let capture = Capture::copied(&database, manifest(&database, json!([entry]))?)?;
    let notes = array("'id', note.id", "note WHERE note.tag = i.tag", "note.id");
    let items = format!("'tag', tag, 'line', line, 'notes', CAST({notes} AS JSON)");
    let items = array(&items, "item i WHERE i.shop = t.shop AND i.code = t.code", "tag, RIGHT(line, 1)");
    for change in ["DO 0", "UPDATE item SET shop = 'B' WHERE tag = 'z'; INSERT INTO note VALUES (4, 'LONG')"] {
        database.execute(change)?;
        let members = format!("'id', id, 'shop', shop, 'code', code, 'items', CAST({items} AS JSON)");
        wait_for_documents(&capture, &members, "t")?;
    }
    Ok(())
}

#[test]
fn a_child_has_the_bytes_of_a_plain_row() -> Result<()> {
    let database = database(
        "SET sql_mode = ''; CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1);
        CREATE TABLE item (size ENUM('s', 'm', 'l'), flags BIT(9), at TIMESTAMP(3), order_id INT, f FLOAT, d DECIMAL(9, 3) ZEROFILL, y YEAR,
            latin VARCHAR(9) CHARSET latin1, raw BINARY(4), j JSON, p POINT, day DATE, span TIME(2), tags SET('a', 'b'), big BIGINT UNSIGNED,
            hidden INT /*!80023 INVISIBLE */ DEFAULT 7, hour INT AS (HOUR(at)), PRIMARY KEY (size, flags, at), KEY (order_id));
        INSERT INTO item (size, flags, at, order_id, f, d, y, latin, raw, j, p, day, span, tags, big) VALUES
            ('s', 257, '2025-01-31 08:00:00.12', 1, 1.1, 2.5, 0, 'é€', 'a', JSON_OBJECT('k', REPEAT('x', 900000)), POINT(1, 2), '0000-00-00', '-100:00:00.5', 'b,a', ~0),
            ('l', 1, '2025-01-31', 1, NULL, NULL, NULL, NULL, NULL, 'null', NULL, '2025-02-00', NULL, '', NULL)",
    )?;
    let capture =
        Capture::copied(&database, manifest(&database, json!([with_items(json!({})), {"from": "DB.item"}]))?)?;
    wait_until(PATIENCE, "both tables' records", || {
        let images = |table| -> Result<Vec<String>> {
            Ok(capture
                .records(table)?
                .iter()
                .flat_map(|record| &record.after)
                .map(|after| after.get().into())
                .collect())
        };
        let rows = images("item")?;
        ensure!(
            rows.len() == 2 && images("t")? == [format!(r#"{{"id":1,"items":[{}]}}"#, rows.join(","))],
            "they differ"
        );
        Ok(())
    })
}

#[test]
fn no_document_holds_half_of_a_transaction() -> Result<()> {
    let database = database(SHOP)?;
    let (proxy, is_done) = (Proxy::start(database.address)?, AtomicBool::new(false));
    // Many commits fall between one statement of a read and the next.
    proxy.delay(std::time::Duration::from_millis(3));
    let manifest = manifest(&database, json!([with_items(json!({}))]))?.mysql_at(proxy.address);
    let capture = Capture::copied(&database, manifest)?;
    thread::scope(|scope| {
        let writer = scope.spawn(|| -> Result<()> {
            let mut connection = database.connect()?;
            let both =
                ["UPDATE item SET price = price + 1 WHERE id = 4", "UPDATE t SET total = total + 1 WHERE id = 1"];
            while !is_done.load(Ordering::Relaxed) {
                ["BEGIN", both[0], both[1], "COMMIT"]
                    .iter()
                    .try_for_each(|statement| connection.query_drop(statement))?;
            }
            Ok(())
        });
        let waited = wait_until(PATIENCE, "the busy document to be read several times", || {
            ensure!(capture.records("t")?.len() >= 12, "it has not been");
            Ok(())
        });
        is_done.store(true, Ordering::Relaxed);
        writer.join().expect("the writer does not panic").and(waited)
    })?;
    for record in capture.records("t")? {
        let document = &record.json()?["after"];
        let prices = document["items"].as_array().into_iter().flatten().filter_map(|item| item["price"].as_i64());
        assert_eq!(Some(prices.sum()), document["total"].as_i64(), "{document}");
    }
    Ok(())
}

#[test]
fn a_parent_over_a_limit_is_held_and_the_others_flow() -> Result<()> {
    let database = database(&format!(
        "{SHOP}; ALTER TABLE item MODIFY phone LONGTEXT; INSERT INTO item (id, order_id, phone) VALUES (8, 2, ''), (9, 2, '')"
    ))?;
    // The filter makes the large column one that is read.
    let entry = with_items(json!({"maxRows": 2, "filter": "row.phone != '-'", "columns": {"include": ["id"]}}));
    let capture = Capture::copied(&database, manifest(&database, json!([entry]))?)?;
    let message = capture.wait_for_problem("TransformFailed")?;
    assert!(message.contains("more than 2 rows for `items`, which is its maxRows"), "{message}");
    wait_for_item_ids(&capture, "t WHERE id != 1")?;

    database.execute("DELETE FROM item WHERE id = 4")?;
    wait_for_item_ids(&capture, "t")?;
    capture.wait_for("the problem to end", |report| report.table_problems.is_empty())?;

    database.execute(
        "BEGIN; UPDATE item SET phone = REPEAT('x', 9 << 20) WHERE order_id = 2; UPDATE t SET total = 9; COMMIT",
    )?;
    assert!(capture.wait_for_problem("TransformFailed")?.contains("more than 16 MiB"));
    wait_for_item_ids(&capture, "(SELECT id, user_id, IF(id = 2, 0, total) total FROM t) t")?;
    database.execute("DELETE FROM item WHERE id = 8")?;
    wait_for_item_ids(&capture, "t")
}

#[test]
fn a_document_that_moves_to_another_month_leaves_no_copy_behind() -> Result<()> {
    let database = database(&format!("{SHOP}; ALTER TABLE t ADD day DATE DEFAULT '2025-01-31'"))?;
    let (search, routed) = (Search::opensearch()?, json!([{"from": "*.t", "to": "{_target}_{day:%Y%m}"}]));
    let manifest = manifest(&database, json!([with_items(json!({}))]))?.search_sink("search", search);
    let manifest = manifest.set("/spec/sinks/0/tables", routed);
    let _pipeline = Syncline::run(&manifest)?;
    let wait_for_month = |month: &str, count: usize| {
        wait_until(PATIENCE, month, || {
            let found = search.index(&format!("{}_{month}", manifest.target("t"))).count()?;
            ensure!(found == count, "it has {found} documents");
            Ok(())
        })
    };
    wait_for_month("202501", 5)?;
    database.execute("UPDATE t SET day = '2025-02-01' WHERE id < 3; DELETE FROM t WHERE id = 3")?;
    wait_for_month("202502", 2)?;
    wait_for_month("202501", 2)
}

#[test]
fn plan_and_verify_cover_documents() -> Result<()> {
    let (database, search) = (database(SHOP)?, Search::opensearch()?);
    let manifest = manifest(&database, json!([with_items(json!({}))]))?.search_sink("search", search);
    let _pipeline = Syncline::run(&manifest)?;
    let index = search.index(&manifest.target("t"));
    wait_until(PATIENCE, "the documents", || {
        ensure!(index.count()? == 5, "some are missing");
        Ok(())
    })?;
    let verify = |flags: &[&str]| Syncline::finish(&[&["verify"], flags].concat(), &manifest.to_yaml());
    verify(&[])?.ensure(0, &[])?;
    database.execute("SET sql_log_bin = 0; UPDATE item SET price = 0 WHERE id = 5")?;
    verify(&[])?.ensure(1, &["0 rows missing, 0 extra, 1 different"])?;
    verify(&["--repair"])?.ensure(0, &[])?;

    let plan = |field: &str, value: Value| {
        Syncline::plan(&manifest.clone().set(&format!("/spec/tables/0/children/0/{field}"), value), &manifest)
    };
    plan("filter", json!("row.price > 1"))?.ensure(0, &["copy: table", "since its children change"])?;
    assert!(!plan("maxRows", json!(50))?.ensure(0, &["restart: the reader"])?.contains("copy:"));
    plan("match", json!({"id": "price"}))?.ensure(1, &["refused:", "ADD INDEX (`price`)"]).map(drop)
}
