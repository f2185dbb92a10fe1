//! Transforms, lookups and routing. What the sinks should hold is worked out by MySQL, in SQL.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use syncline_tests::{stack::install, *};

use super::rig::*;

/// Gives the first table this entry, under the name `t`.
fn shaped(schema: &str, entry: Value) -> Result<Rig> {
    let mut rig = Rig::new(schema)?;
    rig.set("/spec/tables/0", entry);
    rig.set("/spec/tables/0/from", format!("{}.t", rig.db.name));
    Ok(rig)
}

fn wait_for_query(db: &Database, query: &str, replicas: &[Box<dyn Replica + '_>]) -> Result<()> {
    let name = unique("expected");
    db.execute(&format!("SET sql_log_bin = 0; CREATE TABLE {name} (PRIMARY KEY (id)) {query}"))?;
    replicas.iter().try_for_each(|replica| wait_equal(db, &name, &**replica))
}

fn topic_text(rig: &Rig) -> Result<String> {
    let topic = TopicReader::new(rig.kafka, rig.manifest.topic());
    Ok(topic.records()?.iter().map(|record| record.value.as_str()).collect())
}

#[test]
fn the_example_keeps_five_sinks_right_while_orders_and_customers_change() -> Result<()> {
    let orders = Orders::create(MySql::shared()?.database()?, 3000)?;
    let (db, name) = (&orders.database, orders.database.name.clone());
    db.execute(
        "UPDATE t_order SET user_id = id % 60, create_time = create_time + INTERVAL id % 3 MONTH; CREATE INDEX u ON t_order (user_id);
        CREATE TABLE t_customer (id BIGINT PRIMARY KEY, name VARCHAR(40), phone VARCHAR(20));
        INSERT INTO t_customer SELECT id, CONCAT('顾客', id), IF(id % 7, CONCAT('+86-555-', id), NULL) FROM t_order WHERE id <= 50",
    )?;
    let (doris, search) = (Doris::shared()?, Search::opensearch()?);
    let manifest = Manifest::example("five-sinks.yaml", db, Kafka::shared()?)?
        .named_after_database()
        .set("/spec/tables/0/lookups/0/from", format!("{name}.t_customer"))
        .doris_at(0, doris)
        .set("/spec/sinks/1/elasticsearch/url", &*search.url)
        .set("/spec/sinks/1/tables/0/alias", &*name)
        .set("/spec/sinks/2/redis/url", format!("redis://{}", Store::RedisJson.address()?))
        .set("/spec/sinks/3/clickhouse/url", format!("http://{}", Store::ClickHouse.address()?))
        .set("/spec/sinks/4/hbase/url", format!("thrift://{}", Store::HBase.address()?));
    let (writer, mut pipeline) = (orders.keep_writing()?, Syncline::run(&manifest)?);
    let mut random = fastrand::Rng::with_seed(7);
    for round in 0..40 {
        let [renamed, gone, back, order] = [60, 60, 60, 3000].map(|most| random.u32(1..most));
        db.execute(&format!(
            "UPDATE t_customer SET name = 'round {round}' WHERE id = {renamed}; DELETE FROM t_customer WHERE id = {gone};
            INSERT IGNORE INTO t_customer VALUES ({back}, 'back', '+86-555-0');
            UPDATE t_order SET user_id = {back}, create_time = create_time + INTERVAL 1 MONTH WHERE id = {order}"
        ))?;
        writer.wait_for_more(15)?;
        if round == 25 {
            pipeline.restart()?;
        }
    }
    writer.stop()?;
    let sinks: [Box<dyn Replica>; 5] = [
        Box::new(doris.table("olap", &name)),
        Box::new(search.index(&name)),
        Box::new(Valkey::shared()?.keys("order:*", false)),
        Box::new(ClickHouse::shared()?.table("shop", &name)),
        Box::new(HBase::shared()?.table("shop", &name)),
    ];
    let query = "SELECT o.id, order_no, user_id, status, amount, remark, create_time, update_time, NULL AS address, c.name AS customer,
        IF(phone IS NULL, NULL, '***') AS phone FROM t_order o LEFT JOIN t_customer c ON c.id = user_id WHERE status != 'cancelled'";
    wait_for_query(db, query, &sinks)?;
    assert!(search.index(&format!("{name}_202502")).count()? > 500);
    let topic = TopicReader::new(Kafka::shared()?, &name);
    assert!(
        topic.records()?.iter().all(|record| !record.value.contains("+86-555") && !record.value.contains("世纪大道"))
    );
    let Outcome { code, output } = verify(&manifest, &[])?;
    assert_eq!(code, Some(0), "{output}");
    Ok(())
}

#[test]
fn rows_enter_and_leave_a_filter_and_a_new_transform_copies_the_table() -> Result<()> {
    let columns = json!({"rename": {"n": "number"}, "computed": [{"name": "twice", "type": "bigint", "expression": "row.n * 2"}]});
    let mut rig = shaped(&numbers("t", 20), json!({"filter": "row.n > 10", "columns": columns}))?;
    let mut pipeline = rig.run()?;
    let query = "SELECT id, n AS number, n * 2 AS twice FROM t WHERE n";
    wait_for_query(&rig.db, &format!("{query} > 10"), &rig.replicas("t"))?;
    rig.db
        .execute("UPDATE t SET n = 25 - n; UPDATE t SET n = NULL WHERE id = 12; DELETE FROM t WHERE id IN (1, 20)")?;
    wait_for_query(&rig.db, &format!("{query} > 10"), &rig.replicas("t"))?;

    let before = rig.manifest.clone();
    rig.set("/spec/tables/0/filter", "row.n < 14");
    let plan = Syncline::plan(&rig.manifest, &before)?;
    assert!(plan.output.contains("restart: the reader of source shop") && !plan.output.contains("loaders"), "{plan:?}");
    assert_eq!(plan.output.matches("rows, since its transform changes").count(), 2, "{plan:?}");
    rig.roll(&mut pipeline)?;
    wait_for_query(&rig.db, &format!("{query} < 14"), &rig.replicas("t"))
}

#[test]
fn a_plan_says_what_is_refused_and_what_only_touches_one_sink() -> Result<()> {
    let rig = Rig::new(&format!("{} ANALYZE TABLE t", numbers("t", 100)))?;
    let (_pipeline, old) = (rig.synced(&["t"])?, &rig.manifest);
    assert_eq!(Syncline::plan(old, old)?.output, "No pod restarts, and no table is copied.\n");
    let tuned = Syncline::plan(&old.clone().set("/spec/sinks/0/loader/maxInFlight", 2), old)?;
    assert_eq!(tuned.output, "restart: the loaders of sink search\n");
    let renamed =
        Syncline::plan(&old.clone().set("/spec/sinks/1/tables", json!([{"from": "*.t", "to": "other"}])), old)?;
    assert!(
        renamed.output.contains("into sink olap, about 100 rows") && !renamed.output.contains("search"),
        "{renamed:?}"
    );
    let shrunk = Syncline::plan(&old.clone().set("/spec/kafka/partitions", 2), old)?;
    assert!(shrunk.code == Some(1) && shrunk.output.starts_with("refused: spec.kafka.partitions"), "{shrunk:?}");
    Ok(())
}

#[test]
fn hidden_values_never_reach_kafka_and_a_sink_can_hide_more() -> Result<()> {
    let schema = "CREATE TABLE t (id INT PRIMARY KEY, a TEXT, b TEXT, c TEXT); INSERT INTO t VALUES (1, 'hidden-a', 'Hi There', 'own')";
    let mut rig = shaped(schema, json!({"columns": {"exclude": ["a"], "mask": {"b": "Hash"}}}))?;
    rig.manifest = rig.manifest.clone().set_secret("/spec/hashKey", &"\u{b}".repeat(20));
    rig.set("/spec/sinks/0/tables", json!([{"from": "*.t", "columns": {"mask": {"c": "Redact"}}}]));
    let _pipeline = rig.run()?;
    rig.db
        .execute("INSERT INTO t SELECT 2, a, b, c FROM t; UPDATE t SET a = 'hidden-b'; DELETE FROM t WHERE id = 1")?;
    // The first test case of RFC 4231.
    let hashed = "'b0344c61d8db38535ca8afceaf0bf12b881dc200c9833da726e9376c2e32cff7' AS b, NULL AS a";
    wait_for_query(&rig.db, &format!("SELECT id, {hashed}, '***' AS c FROM t"), &rig.replicas("t")[..1])?;
    wait_for_query(&rig.db, &format!("SELECT id, {hashed}, c FROM t"), &rig.replicas("t")[1..])?;
    let text = topic_text(&rig)?;
    assert!(text.contains("own") && !text.contains("hidden") && !text.contains("Hi There"), "{text}");
    Ok(())
}

#[test]
fn check_and_the_status_place_a_bad_expression_and_check_misses_an_index() -> Result<()> {
    let mut rig = shaped(&format!("{} {}", numbers("t", 1), numbers("d", 1)), json!({"filter": "row.n > 1 && row.m"}))?;
    Syncline::check_refuses(&rig.manifest, &["filter: at 1:17, the row has no column m"])?;
    rig.run()?.wait_for("the reader to say so", |reports| {
        format!("{:?}", reports.readers).contains("filter: at 1:17").then_some(())
    })?;
    rig.set("/spec/tables/0/filter", "true");
    rig.set(
        "/spec/tables/0/lookups",
        json!([{"from": format!("{}.d", rig.db.name), "match": {"n": "id"}, "columns": {"n": "m"}}]),
    );
    let Outcome { code, output } = Syncline::check(&rig.manifest)?;
    assert!(code == Some(0) && output.contains("has no index on n"), "{output}");
    Ok(())
}

#[test]
fn a_lookup_follows_a_table_of_another_source() -> Result<()> {
    let other = MySql::private()?;
    let lookup_tables = other.database()?;
    let setup = "CREATE TABLE d (id INT PRIMARY KEY, name TEXT); INSERT INTO d VALUES (1, 'one'), (2, 'two')";
    let lookup = json!({"from": format!("{}.d", lookup_tables.name), "source": "crm", "match": {"n": "id"}, "columns": {"name": "name"}});
    let mut rig = shaped(&numbers("t", 3), json!({"lookups": [lookup]}))?;
    let mut source = rig.manifest.pipeline["spec"]["sources"][0].clone();
    (source["name"], source["mysql"]["port"]) = ("crm".into(), other.address.port().into());
    rig.manifest = rig.manifest.clone().push("/spec/sources", source);
    let mut pipeline = None;
    // The same changes beside `t` let one query give the answer.
    for change in [setup, "UPDATE d SET name = 'uno' WHERE id = 1; UPDATE d SET id = 3 WHERE id = 2", "TRUNCATE d"] {
        [&lookup_tables, &rig.db].iter().try_for_each(|db| db.execute(change))?;
        if pipeline.is_none() {
            pipeline = Some(rig.run()?);
        }
        wait_for_query(&rig.db, "SELECT t.id, name FROM t LEFT JOIN d ON d.id = n", &rig.replicas("t"))?;
    }
    Ok(())
}

#[test]
fn the_example_function_maps_and_drops_rows() -> Result<()> {
    let function = json!({"file": install::example_function()?, "columns": {"size": "varchar(7)"}});
    let schema = "CREATE TABLE t (id INT PRIMARY KEY, amount DECIMAL(9,2), remark TEXT);
        INSERT INTO t VALUES (1, 5000, NULL), (2, 1.5, '😀'), (3, 9, 'load test')";
    let rig = shaped(schema, json!({"function": function}))?;
    let query = "SELECT t.*, IF(amount >= 5000, 'large', 'regular') AS size FROM t WHERE NOT remark <=> 'load test'";
    let _pipeline = rig.run()?;
    wait_for_query(&rig.db, query, &rig.replicas("t"))?;
    rig.db.execute("UPDATE t SET remark = IF(id = 1, 'load test', NULL), amount = amount * 1000")?;
    wait_for_query(&rig.db, query, &rig.replicas("t"))
}

#[test]
fn a_routed_row_leaves_its_old_targets_and_names_and_their_number_are_checked() -> Result<()> {
    let mut rig = Rig::new(
        "CREATE TABLE t (id INT PRIMARY KEY, part VARCHAR(20)); INSERT INTO t VALUES (1, 'a'), (2, 'a'), (3, 'b')",
    )?;
    for sink in 0..2 {
        rig.set(
            &format!("/spec/sinks/{sink}/tables"),
            json!([{"from": "*.t", "to": "{_target}_{part}", "maxTargets": 4}]),
        );
    }
    let pipeline = rig.run()?;
    let all_in_place = |parts: &[&str]| {
        parts.iter().try_for_each(|part| {
            wait_for_query(
                &rig.db,
                &format!("SELECT * FROM t WHERE part = '{part}'"),
                &rig.replicas(&format!("t_{part}")),
            )
        })
    };
    all_in_place(&["a", "b"])?;
    rig.db.execute("BEGIN; UPDATE t SET part = 'b' WHERE id = 1; UPDATE t SET part = 'c' WHERE id = 1; DELETE FROM t WHERE id = 3; COMMIT")?;
    all_in_place(&["a", "b", "c"])?;

    // As by a lifecycle policy.
    rig.search.delete(&format!("/{}", rig.index("t_a").name))?;
    let Outcome { code, output } = verify(&rig.manifest, &["--repair", "--sink", SEARCH, "--table", "*.t"])?;
    assert!(code == Some(0) && output.contains("skipped"), "{output}");
    ensure!(rig.index("t_a").count().is_err(), "a repair has brought the index back");

    rig.db.execute("INSERT INTO t VALUES (4, 'x/*')")?;
    BOTH.iter()
        .try_for_each(|sink| wait_stopped(&pipeline, sink, "t", "a name that the store does not allow").map(drop))?;
    rig.db.execute("UPDATE t SET part = 'd' WHERE id = 4; INSERT INTO t VALUES (5, 'e')")?;
    wait_stopped(&pipeline, OLAP, "t", "maxTargets").map(drop)
}

#[test]
fn a_transform_follows_ddl_cascades_and_minimal_images_and_hides_throughout() -> Result<()> {
    let schema = "CREATE TABLE p (id INT PRIMARY KEY); INSERT INTO p VALUES (1), (2), (3);
        CREATE TABLE t (id INT PRIMARY KEY, n INT, parent INT, pin TEXT, FOREIGN KEY (parent) REFERENCES p (id) ON DELETE CASCADE);
        INSERT INTO t SELECT id, id, id, 'hidden' FROM p";
    let rig =
        shaped(schema, json!({"filter": "row.n > 0", "columns": {"rename": {"parent": "owner"}, "exclude": ["pin"]}}))?;
    let _pipeline = rig.run()?;
    let after = |change: &str, columns: &str| {
        rig.db.execute(change)?;
        wait_for_query(
            &rig.db,
            &format!("SELECT id, parent AS owner, {columns} FROM t WHERE n > 0"),
            &rig.replicas("t"),
        )
    };
    after("DO 0", "n")?;
    after("DELETE FROM p WHERE id = 1", "n")?;
    after(
        "SET binlog_row_image = MINIMAL; UPDATE t SET n = 0 WHERE id = 2; UPDATE t SET pin = 'hidden 2', n = 7 WHERE id = 3",
        "n",
    )?;
    after("ALTER TABLE t ADD extra INT DEFAULT 5 FIRST; UPDATE t SET n = 1", "n, extra")?;
    after("ALTER TABLE t RENAME COLUMN pin TO code; UPDATE t SET n = 2", "n, extra")?;
    assert!(!topic_text(&rig)?.contains("hidden"));
    Ok(())
}

#[test]
fn routed_targets_follow_ddl_and_are_swept() -> Result<()> {
    let mut rig = Rig::new(&numbers("t", 2))?;
    for sink in 0..2 {
        rig.set(&format!("/spec/sinks/{sink}/tables"), json!([{"from": "*.t", "to": "{_target}_{n}"}]));
    }
    let _pipeline = rig.run()?;
    for change in [
        "DO 0",
        "ALTER TABLE t ADD c INT DEFAULT 4",
        "SET binlog_row_image = MINIMAL; UPDATE t SET n = 2",
        "TRUNCATE t; INSERT INTO t VALUES (9, 1, 1)",
    ] {
        rig.db.execute(change)?;
        for n in 1..=2 {
            wait_for_query(&rig.db, &format!("SELECT * FROM t WHERE n = {n}"), &rig.replicas(&format!("t_{n}")))?;
        }
    }
    Ok(())
}
