//! Changes to a table's definition, under each policy.

use anyhow::{Result, ensure};
use serde_json::json;
use syncline_tests::*;

use super::rig::*;

const PEOPLE: &str =
    "CREATE TABLE t (id INT PRIMARY KEY, n INT, name VARCHAR(2) NOT NULL, price DECIMAL(4,1), old INT);
    INSERT INTO t VALUES (1, 1, 'a', 1.5, 11), (2, 2, 'b', 2.5, 22);";

fn under(policy: &str, schema: &str) -> Result<Rig> {
    let mut rig = Rig::new(schema)?;
    rig.set("/spec/schemaChanges", policy);
    Ok(rig)
}

fn wait_gone(replica: &dyn Replica) -> Result<()> {
    wait_until(PATIENCE, &format!("{} to be dropped", replica.describe()), || {
        let error = replica.count().err().map(|error| format!("{error:#}")).unwrap_or_default();
        ensure!(error.contains("index_not_found") || error.contains("does not exist"), "it is there: {error}");
        Ok(())
    })
}

fn wait_without(replica: &dyn Replica, column: &str) -> Result<()> {
    wait_until(PATIENCE, &format!("{} to lose {column}", replica.describe()), || {
        ensure!(replica.rows()?.iter().all(|row| !row.contains_key(column)), "some rows have it");
        Ok(())
    })
}

#[test]
fn old_rows_get_a_new_columns_default() -> Result<()> {
    let rig = Rig::new(PEOPLE)?;
    let _pipeline = rig.synced(&["t"])?;
    rig.db.execute("ALTER TABLE t ADD c INT NOT NULL DEFAULT 42 FIRST, ADD at TIMESTAMP DEFAULT CURRENT_TIMESTAMP")?;
    rig.wait_equal("t")?;
    assert_eq!(cell(&rig.table("t"), 1, "c")?.as_deref(), Some("42"));
    rig.db.execute("ALTER TABLE t MODIFY price DECIMAL(4,0)")?;
    rig.wait_equal("t")
}

#[test]
fn a_constant_and_a_new_name_are_copied_only_for_the_store_that_can_not_edit() -> Result<()> {
    let (mut rig, stores) = (Rig::new(PEOPLE)?, [Store::Doris, Store::ClickHouse, Store::Elasticsearch]);
    rig.use_stores(&stores)?;
    let pipeline = rig.run()?;
    let wait_all = || {
        for store in stores {
            wait_equal(&rig.db, "t", &*store.replica(&rig.manifest, &rig.manifest.target("t"))?)?;
        }
        rig.wait_until_settled()
    };
    wait_all()?;
    rig.db.execute(
        "UPDATE t SET n = 5 WHERE id = 1;
        ALTER TABLE t ADD state VARCHAR(9) NOT NULL DEFAULT 'new', ADD fee DECIMAL(5,2) DEFAULT 1.5, RENAME COLUMN n TO m;
        INSERT INTO t VALUES (3, 3, 'c', 0, 0, 'paid', NULL)",
    )?;
    wait_all()?;
    // The first copy's two rows, and the two changes.
    let [doris, clickhouse, search] =
        stores.map(|store| metric(&pipeline, "syncline_loader_rows_total", &store.name()));
    assert_eq!((doris?, clickhouse?), (4.0, 4.0));
    assert!(search? >= 6.0);
    assert_eq!(rig.doris_types("t")?["n"], "int");
    assert_eq!(cell(&rig.table("t"), 2, "n")?, None);
    Ok(())
}

#[test]
fn columns_are_added_and_widened_before_their_rows_arrive() -> Result<()> {
    let rig = Rig::new(PEOPLE)?;
    let pipeline = rig.synced(&["t"])?;
    rig.db.execute(
        "ALTER TABLE t ADD note TEXT; INSERT INTO t (id, name, note) VALUES (3, 'c', 'new');
        ALTER TABLE t MODIFY id BIGINT, MODIFY n BIGINT, MODIFY name VARCHAR(40) NULL, MODIFY price DECIMAL(20,4);
        INSERT INTO t VALUES (1 << 40, 1 << 41, REPEAT('😀', 40), 1234567890123456.7891, 0, NULL), (4, 4, NULL, 0, 0, '')",
    )?;
    rig.wait_equal("t")?;
    let found =
        rig.search.post(&format!("/{}/_count", rig.index("t").name), &json!({"query": {"match": {"note": "new"}}}))?;
    assert_eq!(found["count"], 1);
    assert!(!pipeline.log().contains("TableStopped"));
    Ok(())
}

#[test]
fn by_default_dropped_and_renamed_columns_and_tables_are_kept() -> Result<()> {
    let rig = Rig::new(&format!("{PEOPLE} {} {}", numbers("dropped", 2), numbers("former", 3)))?;
    let _pipeline = rig.synced(&["t", "dropped", "former"])?;
    rig.db.execute(
        "DROP TABLE dropped; RENAME TABLE former TO latter; ALTER TABLE t DROP old; INSERT INTO t VALUES (3, 3, 'c', 0)",
    )?;
    rig.wait_equal("latter")?;
    rig.wait_equal("t")?;
    rig.wait_until_settled()?;
    for (table, rows) in [("dropped", 2), ("former", 3)] {
        rig.replicas(table).iter().try_for_each(|replica| wait_count(&**replica, rows))?;
    }
    assert_eq!(rig.doris_types("t")?["old"], "int");

    rig.db.execute("ALTER TABLE t ADD old INT")?;
    rig.wait_equal("t")?;
    rig.db.execute(
        "ALTER TABLE t RENAME COLUMN n TO m; CREATE TABLE dropped (id INT PRIMARY KEY); INSERT INTO dropped VALUES (9)",
    )?;
    rig.wait_equal("t")?;
    rig.wait_equal("dropped")?;
    assert_eq!(rig.doris_types("t")?["n"], "int");
    Ok(())
}

#[test]
fn mirror_drops_what_the_source_drops() -> Result<()> {
    let rig = under(
        "Mirror",
        &format!("{PEOPLE} {} {} {}", numbers("dropped", 2), numbers("former", 3), numbers("again", 3)),
    )?;
    let pipeline = rig.synced(&["t", "dropped", "former", "again"])?;
    rig.db.execute(
        "UPDATE t SET old = 0; ALTER TABLE t DROP old; ALTER TABLE t RENAME COLUMN n TO m; INSERT INTO t VALUES (3, 3, 'c', 0);
        INSERT INTO dropped VALUES (3, 3); DROP TABLE dropped; RENAME TABLE former TO latter;
        DROP TABLE again; CREATE TABLE again (id VARCHAR(9) PRIMARY KEY, n DATE); INSERT INTO again VALUES ('x', '2025-01-31')",
    )?;
    ["t", "latter", "again"].iter().try_for_each(|table| rig.wait_equal(table))?;
    for replica in rig.replicas("t") {
        ["old", "n"].iter().try_for_each(|column| wait_without(&*replica, column))?;
    }
    ["dropped", "former"].iter().flat_map(|table| rig.replicas(table)).try_for_each(|replica| wait_gone(&*replica))?;
    assert!(!pipeline.log().contains("TableStopped"));
    Ok(())
}

#[test]
fn mirror_takes_from_a_merged_target_only_what_no_other_table_has() -> Result<()> {
    let mut rig =
        under("Mirror", &format!("{} {} ALTER TABLE a ADD own INT DEFAULT 5;", numbers("a", 2), numbers("b", 3)))?;
    let merged = rig.manifest.target("all");
    rig.set("/spec/tables/0/to", merged.as_str());
    let _pipeline = rig.run()?;
    let targets = rig.targets(&merged);
    targets.iter().try_for_each(|target| wait_count(&**target, 5))?;

    rig.db.execute("ALTER TABLE a DROP n, DROP own")?;
    for target in &targets {
        wait_without(&**target, "own")?;
        wait_until(PATIENCE, "only b's rows to have n", || {
            ensure!(target.rows()?.iter().filter(|row| row.get("n").is_some_and(|n| !n.is_null())).count() == 3);
            Ok(())
        })?;
    }
    rig.db.execute("DROP TABLE a")?;
    targets.iter().try_for_each(|target| wait_equal(&rig.db, "b", &**target))?;
    rig.db.execute("DROP TABLE b")?;
    targets.iter().try_for_each(|target| wait_gone(&**target))
}

#[test]
fn pause_stops_the_table_at_each_sink_until_its_change_is_approved() -> Result<()> {
    let mut rig = under("Pause", &format!("{PEOPLE} {} {}", numbers("other", 1), numbers("former", 2)))?;
    let mut pipeline = rig.synced(&["t", "other", "former"])?;
    rig.db.execute(
        "UPDATE t SET n = 7 WHERE id = 1; ALTER TABLE t ADD c INT, DROP old, MODIFY n BIGINT, RENAME COLUMN name TO title;
        UPDATE t SET c = 5; DELETE FROM t WHERE id = 2; UPDATE other SET n = 9; RENAME TABLE former TO latter",
    )?;
    let [search, olap] = wait_approvals(&pipeline)?;
    assert!(olap.message.contains("added title, c; dropped name, old; changed n") && search.id != olap.id, "{olap:?}");
    wait_stopped(&pipeline, OLAP, "t", &olap.id)?;
    rig.wait_equal("other")?;
    rig.wait_equal("latter")?;

    rig.set("/spec/approvals", vec![search.id]);
    rig.roll(&mut pipeline)?;
    wait_equal(&rig.db, "t", &rig.index("t"))?;
    pipeline.wait_for("the same approval", |reports| {
        (loader(reports, OLAP)?.pending_approvals == [olap.clone()]).then_some(())
    })?;
    assert_eq!((rig.table("t").count()?, cell(&rig.table("t"), 1, "n")?.as_deref()), (2, Some("7")));
    assert_eq!(rig.doris_types("t")?.get("c"), None);

    rig.manifest = rig.manifest.push("/spec/approvals", olap.id.into());
    rig.roll(&mut pipeline)?;
    rig.wait_equal("t")?;
    wait_healthy(&pipeline)?;
    assert_eq!((&rig.doris_types("t")?["old"], rig.table("former").count()?), (&json!("int"), 2));
    Ok(())
}

#[test]
fn a_change_that_a_sink_cannot_make_stops_that_table_alone() -> Result<()> {
    let schema = "CREATE TABLE t (id INT PRIMARY KEY, day DATE); INSERT INTO t VALUES (1, '2025-01-31'), (2, NULL);";
    let rig = Rig::new(&format!("{schema} {}", numbers("other", 1)))?;
    let mut pipeline = rig.synced(&["t", "other"])?;
    rig.db.execute("ALTER TABLE t MODIFY day INT; INSERT INTO t VALUES (3, 3); UPDATE other SET n = 5")?;
    rig.wait_equal("other")?;
    rig.roll(&mut pipeline)?;
    assert!(wait_stopped(&pipeline, SEARCH, "t", "is date, and Elasticsearch can't change it to long")?.stalled);
    assert!(wait_stopped(&pipeline, OLAP, "t", "is DATE, and Doris can't change it to INT")?.stalled);
    rig.db.execute("UPDATE other SET n = 6")?;
    rig.wait_equal("other")?;
    // The copy that followed the change was skipped, so its sweep must not have run.
    rig.replicas("t").iter().try_for_each(|replica| wait_count(&**replica, 2))?;

    rig.search.delete(&format!("/{}", rig.index("t").name))?;
    rig.drop_doris_table("t")?;
    rig.wait_equal("t")?;
    wait_healthy(&pipeline)
}

#[test]
fn a_new_key_replaces_the_documents_and_stops_the_doris_table() -> Result<()> {
    let rig = Rig::new(&numbers("t", 3))?;
    let pipeline = rig.synced(&["t"])?;
    rig.db.execute("ALTER TABLE t DROP PRIMARY KEY, ADD PRIMARY KEY (id, n); INSERT INTO t VALUES (1, 9)")?;
    wait_equal(&rig.db, "t", &rig.index("t"))?;
    wait_stopped(&pipeline, OLAP, "t", "can't become (id, n)").map(drop)
}
