//! Changes to documents that only MySQL can show: cascades, DDL, minimal images, and commits that are not yet visible.

use std::thread;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use syncline_tests::*;

const SHOP: &str = "
    CREATE TABLE user (id INT PRIMARY KEY, name TEXT, visits INT);
    CREATE TABLE product (id INT PRIMARY KEY, name TEXT);
    CREATE TABLE t (id INT PRIMARY KEY, user_id INT, code VARCHAR(9), seen INT, KEY (code),
        FOREIGN KEY (user_id) REFERENCES user (id) ON DELETE CASCADE);
    CREATE TABLE item (id INT PRIMARY KEY, order_id INT DEFAULT 9, product_id INT, price INT, unused INT,
        FOREIGN KEY (order_id) REFERENCES t (id) ON DELETE CASCADE ON UPDATE CASCADE,
        FOREIGN KEY (product_id) REFERENCES product (id) ON DELETE SET NULL);
    CREATE TABLE note (id INT PRIMARY KEY, code VARCHAR(9), KEY (code));
    INSERT INTO user (id, name) VALUES (1, 'Ann'), (2, 'Bo');
    INSERT INTO product VALUES (1, 'pen'), (2, 'ink');
    INSERT INTO t (id, user_id, code) VALUES (1, 1, 'a'), (2, 1, 'b'), (3, 2, 'c'), (4, NULL, 'd'), (9, NULL, NULL);
    INSERT INTO item (id, order_id, product_id, price) VALUES (1, 1, 1, 1), (2, 1, 2, 2), (3, 2, 2, 3), (4, 3, 2, 4);
    INSERT INTO note VALUES (1, 'A')";

/// What MySQL makes of them. JSON_ARRAYAGG promises no order, so the arrays are joined as text.
const DOCUMENTS: &str = "
    SELECT JSON_ARRAYAGG(JSON_OBJECT('id', t.id, 'buyer', user.name,
        'items', CAST(CONCAT('[', IFNULL((
            SELECT GROUP_CONCAT(JSON_OBJECT('price', price, 'product', product.name) ORDER BY item.id)
            FROM item LEFT JOIN product ON product.id = product_id WHERE order_id = t.id), ''), ']') AS JSON),
        'notes', CAST(CONCAT('[', IFNULL((
            SELECT GROUP_CONCAT(JSON_OBJECT('id', note.id) ORDER BY note.id) FROM note WHERE note.code = t.code), ''), ']') AS JSON)))
    FROM t LEFT JOIN user ON user.id = user_id";

/// `source` is that of the buyer's lookup. With one, it goes through the cache.
fn start(server: &MySql, source: Option<&str>) -> Result<Capture> {
    let database = server.database()?;
    database.execute(SHOP)?;
    let name = |table: &str| format!("{}.{table}", database.name);
    let lookup = |table: &str, column: &str| json!({"from": name(table), "match": {format!("{table}_id"): "id"}, "columns": {"name": column}});
    let child = |table: &str, link: Value, column: &str| json!({"from": name(table), "match": link, "as": format!("{table}s"), "columns": {"include": [column]}});
    let mut items = child("item", json!({"id": "order_id"}), "price");
    items["lookups"] = json!([lookup("product", "product")]);
    let mut buyer = lookup("user", "buyer");
    buyer["source"] = json!(source);
    let entry = json!({
        "from": name("t"), "lookups": [buyer], "columns": {"include": ["id"]},
        "children": [items, child("note", json!({"code": "code"}), "id")],
    });
    let capture = Capture::copied(&database, Capture::manifest(&database)?.set("/spec/tables", json!([entry])))?;
    wait_equal_documents(&capture).map(|()| capture)
}

fn wait_equal_documents(capture: &Capture) -> Result<()> {
    let by_id = |mut documents: Vec<Row>| {
        documents.sort_by_key(|document| document["id"].as_i64());
        json!(documents)
    };
    let expected = by_id(serde_json::from_str(&capture.database.value::<String>(DOCUMENTS)?)?);
    wait_until(PATIENCE, "the documents to be MySQL's", || {
        let found = by_id(capture.swept_rows()?.remove("t").unwrap_or_default());
        ensure!(found == expected, "they are {found}, and not {expected}");
        Ok(())
    })
}

/// Runs the statements, and gives the ids of the documents that were written until all were right again.
///
/// Order 4 changes only in a copy.
fn written_for(capture: &Capture, sql: &str) -> Result<Vec<i64>> {
    let before = capture.records("t")?.len();
    capture.database.execute(sql)?;
    wait_equal_documents(capture)?;
    capture.wait_for("the copies' end", |report| report.copies.is_empty())?;
    let id = |record: &Record| -> Result<i64> { Ok(serde_json::from_str::<(String, i64)>(&record.key)?.1) };
    let mut ids = capture.records("t")?[before..].iter().map(id).collect::<Result<Vec<_>>>()?;
    ids.sort_unstable();
    ids.dedup();
    Ok(ids)
}

#[test]
fn only_a_cascade_that_does_not_come_from_the_parent_costs_a_copy() -> Result<()> {
    let capture = start(MySql::shared()?, None)?;
    let unseen = "UPDATE t SET seen = 1; UPDATE item SET unused = 1; UPDATE user SET visits = 1";
    assert_eq!(written_for(&capture, &format!("{unseen}; DELETE FROM t WHERE id = 2"))?, [2]);
    assert_eq!(written_for(&capture, "UPDATE t SET id = 5 WHERE id = 3")?, [3, 5]);
    assert_eq!(written_for(&capture, "UPDATE note SET code = 'C'")?, [1, 5]);
    assert_eq!(written_for(&capture, "UPDATE product SET name = 'nib' WHERE id = 1")?, [1]);
    assert_eq!(written_for(&capture, "DELETE FROM product WHERE id = 1")?, [1, 4, 5, 9]);
    assert!(capture.wait_for_notice("Cascade")?.contains("item_ibfk_2"));
    written_for(&capture, "DELETE FROM user WHERE id = 1").map(drop)
}

#[test]
fn a_cached_lookup_costs_only_the_documents_that_use_its_row() -> Result<()> {
    let capture = start(MySql::shared()?, Some(Manifest::SOURCE))?;
    assert_eq!(written_for(&capture, "UPDATE user SET name = 'Cy' WHERE id = 1")?, [1, 2]);
    Ok(())
}

#[test]
fn a_minimal_image_costs_a_copy_only_if_it_hides_the_old_parent() -> Result<()> {
    let capture = start(MySql::shared()?, None)?;
    let minimal = |sql: &str| written_for(&capture, &format!("SET binlog_row_image = MINIMAL; {sql}"));
    assert_eq!(minimal("UPDATE item SET unused = 1; UPDATE item SET price = 7 WHERE id = 3")?, [2]);
    assert_eq!(minimal("INSERT INTO item (id, price) VALUES (8, 8)")?, [9]);
    assert_eq!(minimal("UPDATE user SET name = 'Cy' WHERE id = 2")?, [3]);
    assert_eq!(minimal("DELETE FROM t WHERE id = 2")?, [2]);
    assert_eq!(minimal("UPDATE item SET order_id = 3 WHERE id = 1")?, [1, 3, 4, 9]);
    assert!(capture.wait_for_notice("RowsNotInBinlog")?.contains(".item"));
    minimal("DELETE FROM item WHERE id = 2").map(drop)
}

#[test]
fn documents_follow_ddl_on_any_of_their_tables() -> Result<()> {
    let mut capture = start(MySql::shared()?, None)?;
    let harmless =
        "ALTER TABLE item ADD other INT FIRST; ALTER TABLE item ADD KEY (price); ALTER TABLE user DROP visits;
                    CREATE TABLE IF NOT EXISTS note (id INT)";
    assert_eq!(written_for(&capture, &format!("{harmless}; UPDATE item SET price = 9 WHERE id = 3"))?, [2]);
    for sql in [
        "ALTER TABLE item MODIFY price VARCHAR(9)",
        "TRUNCATE note",
        "CREATE TABLE fresh LIKE note; INSERT INTO fresh VALUES (2, 'b'); RENAME TABLE note TO old, fresh TO note",
    ] {
        assert_eq!(written_for(&capture, sql)?, [1, 2, 3, 4, 9], "{sql}");
    }

    capture.database.execute("DROP TABLE note; UPDATE item SET price = 'new' WHERE id = 1")?;
    assert!(capture.wait_for_problem("InvalidTransform")?.contains(".note"));
    assert!(written_for(&capture, "RENAME TABLE old TO note; INSERT INTO note VALUES (3, 'c')")?.contains(&4));

    // Once a row has shown that its table was altered unseen, a change costs only its own document again.
    let unseen = "SET sql_log_bin = 0; ALTER TABLE item DROP other; SET sql_log_bin = 1";
    assert!(written_for(&capture, &format!("{unseen}; UPDATE item SET price = 'a' WHERE id = 3"))?.contains(&4));
    assert_eq!(written_for(&capture, "UPDATE item SET price = 'b' WHERE id = 3")?, [2]);

    // The next reader finds a table whose columns have moved since these rows were logged.
    capture.reader.kill();
    capture
        .database
        .execute("UPDATE item SET order_id = 2 WHERE id = 1; ALTER TABLE item MODIFY order_id INT AFTER unused")?;
    capture.reader.restart()?;
    wait_equal_documents(&capture)?;
    written_for(&capture, "SET foreign_key_checks = 0; TRUNCATE t; INSERT INTO t (id) VALUES (2)").map(drop)
}

/// Semi-synchronous replication with nobody to acknowledge holds a commit after it is logged and before it is visible.
#[test]
fn without_gtids_a_document_waits_for_a_commit_on_any_of_its_rows() -> Result<()> {
    let options = MySqlOptions::flavour("8.4-stock")?.flag("--plugin-load-add=semisync_source.so");
    let server = MySql::start(options.flag("--rpl-semi-sync-source-timeout=3600000"))?;
    let capture = start(&server, None)?;
    for sql in [
        "UPDATE item SET price = 7 WHERE id = 1",
        "DELETE FROM item WHERE id = 2",
        "INSERT INTO note VALUES (2, 'b')",
        "UPDATE product SET name = 'nib' WHERE id = 2",
    ] {
        server.execute("SET GLOBAL rpl_semi_sync_source_enabled = ON")?;
        thread::scope(|scope| {
            let commit = scope.spawn(|| capture.database.execute(sql));
            let waited = wait_until(PATIENCE, "the reader to wait for the commit", || {
                let waiting = "SELECT COUNT(*) FROM performance_schema.data_lock_waits";
                ensure!(server.value::<u32>(waiting)? > 0, "it does not, after {sql}");
                Ok(())
            });
            server.execute("SET GLOBAL rpl_semi_sync_source_enabled = OFF")?;
            commit.join().expect("the writer does not panic").and(waited)
        })?;
        wait_equal_documents(&capture)?;
    }
    Ok(())
}
