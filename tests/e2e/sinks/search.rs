//! Values that can be searched, bulk items that fail one by one, and nodes that go away.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use anyhow::{Result, ensure};
use axum::{
    Router,
    http::{Method, StatusCode, Uri},
};
use serde_json::{Value, json};
use syncline_tests::{stack::network, *};

use super::rig::*;

/// With that one sink.
pub fn search_rig(engine: Engine, schema: &str) -> Result<Rig> {
    let mut rig = Rig::on(MySql::shared()?.database()?, Search::shared(engine)?, Doris::shared()?, schema)?;
    rig.keep_only(SEARCH);
    Ok(rig)
}

/// Waits until the query finds just the rows with these ids.
pub fn wait_found(rig: &Rig, table: &str, query: Value, ids: &[u64]) -> Result<()> {
    let index = rig.index(table);
    wait_until(PATIENCE, &format!("{query} to find {ids:?} in {}", index.describe()), || {
        index.count()?;
        let body = json!({"query": query, "sort": "id", "_source": false, "size": 100});
        let found = rig.search.post(&format!("/{}/_search", index.name), &body)?;
        let hits = found["hits"]["hits"].as_array().into_iter().flatten();
        let found: Vec<_> = hits.filter_map(|hit| hit["sort"][0].as_u64()).collect();
        ensure!(found == ids, "it finds {found:?}");
        Ok(())
    })
}

pub fn wait_verified(rig: &Rig, pipeline: &Syncline) -> Result<()> {
    wait_healthy(pipeline)?;
    verify_says(&rig.manifest, 0, "")
}

#[test]
fn json_of_any_shape_arrives_and_its_members_are_found() -> Result<()> {
    let red = |member: &str| format!("JSON_OBJECT('color', 'red', {member})");
    let objects = [
        red("'size', 5"),
        red("'size', JSON_OBJECT('w', 1), 'size.w', JSON_ARRAY('x', JSON_ARRAY(), NULL)"),
        red("'', 1, '.', 2, 'a..b', 3, CONCAT('a', CHAR(0 USING utf8mb4)), 4, '_syncline_value', 5"),
        red("'long', REPEAT('界\"', 20000), 'longer', JSON_ARRAY(REPEAT('x', 33000))"),
        red("REPEAT('k', 60000), 1"),
        red(r#"'deep', CAST(CONCAT(REPEAT('{"a":', 98), 1, REPEAT('}', 98)) AS JSON)"#),
        red("'n', JSON_ARRAY(18446744073709551615, 1e308, -0.5, TRUE)"),
        "JSON_ARRAY(JSON_OBJECT('color', 'red'), JSON_OBJECT('color', 7))".into(),
    ];
    let others = [r#"'"blue"'"#, r#"'[1, ["blue"], {"a": 2}]'"#, "'1.5'", "'false'", "'[]'", "'{}'", "'null'", "NULL"];
    let values = objects.iter().map(String::as_str).chain(others).chain(["JSON_QUOTE(REPEAT('y', 40000))"]);
    let rows = Vec::from_iter(values.zip(1..).map(|(value, id)| format!("({id}, {value}, 1, 'a,b', POINT({id}, 0))")));
    for engine in Engine::ALL {
        let columns = "id INT PRIMARY KEY, attrs JSON, active TINYINT(1), tags SET('a', 'b'), place POINT";
        let mut rig =
            search_rig(engine, &format!("CREATE TABLE t ({columns}); INSERT INTO t VALUES {}", rows.join(",")))?;
        rig.set("/spec/tables/0/from", format!("{}.t", rig.db.name));
        rig.set(
            "/spec/tables/0/columns/cast",
            json!({"attrs": "json", "active": "boolean", "tags": "list", "place": "point"}),
        );
        let pipeline = rig.run()?;
        wait_found(&rig, "t", json!({"term": {"attrs.color": "red"}}), &Vec::from_iter(1..=objects.len() as u64))?;
        wait_found(&rig, "t", json!({"term": {"attrs": "blue"}}), &[9, 10])?;
        rig.db.execute("UPDATE t SET active = 0, tags = 'a' WHERE id > 1")?;
        wait_found(&rig, "t", json!({"term": {"active": true}}), &[1])?;
        wait_found(&rig, "t", json!({"term": {"tags": "b"}}), &[1])?;
        wait_found(&rig, "t", json!({"geo_distance": {"distance": "1km", "place": {"lon": 3, "lat": 0}}}), &[3])?;
        wait_count(&rig.index("t"), rows.len())?;
        wait_verified(&rig, &pipeline)?;
    }
    Ok(())
}

#[test]
fn children_are_nested_at_any_depth_in_any_number_and_gain_columns() -> Result<()> {
    const SCHEMA: &str = r#"CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1), (2), (3);
        CREATE TABLE item (id INT PRIMARY KEY, t_id INT, sku VARCHAR(9), at DATETIME, KEY (t_id));
        CREATE TABLE part (id INT PRIMARY KEY, item_id INT, n INT, attrs JSON, KEY (item_id));
        SET sql_mode = '', cte_max_recursion_depth = 20000;
        INSERT INTO item VALUES (1, 1, 'A-1', '2025-01-31 08:00:00'), (2, 1, 'B-2', '0000-00-00'), (3, 2, 'A-1', NULL);
        INSERT INTO part VALUES (1, 1, 5, '{"color": "red"}'), (2, 2, 9, '"blue"');
        INSERT INTO part WITH RECURSIVE s (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM s WHERE i < 10000)
          SELECT 10 + i, 3, 9, NULL FROM s"#;
    let nested = |path: &str, all: Value| json!({"nested": {"path": path, "query": {"bool": {"filter": all}}}});
    for engine in Engine::ALL {
        let mut rig = search_rig(engine, SCHEMA)?;
        let from = |table: &str| format!("{}.{table}", rig.db.name);
        let parts = json!({"from": from("part"), "match": {"id": "item_id"}, "as": "parts", "columns": {"cast": {"attrs": "json"}}});
        let items = json!({"from": from("item"), "match": {"id": "t_id"}, "as": "items", "children": [parts]});
        rig.set("/spec/tables", json!([{"from": from("t"), "children": [items]}]));
        rig.set("/spec/timeZone", "Asia/Shanghai");
        let own =
            json!({"items": {"type": "nested", "include_in_root": true, "properties": {"sku": {"type": "keyword"}}}});
        rig.set("/spec/sinks/0/elasticsearch/index/mappings/properties", own);
        let pipeline = rig.run()?;
        let big_part = nested("items.parts", json!({"range": {"items.parts.n": {"gt": 6}}}));
        wait_found(&rig, "t", nested("items", json!([{"term": {"items.sku": "A-1"}}, big_part])), &[2])?;
        wait_found(&rig, "t", nested("items", json!({"term": {"items.at": "2025-01-31T00:00:00Z"}})), &[1])?;
        wait_found(&rig, "t", nested("items.parts", json!({"term": {"items.parts.attrs.color": "red"}})), &[1])?;

        rig.db.execute("ALTER TABLE part ADD weight DOUBLE DEFAULT 1.5, DROP n")?;
        wait_found(&rig, "t", nested("items.parts", json!({"term": {"items.parts.weight": 1.5}})), &[1, 2])?;
        wait_verified(&rig, &pipeline)?;
    }
    Ok(())
}

#[test]
fn a_node_that_goes_away_is_replaced_by_the_next_and_a_wrong_port_is_named() -> Result<()> {
    let mut rig = search_rig(Engine::Elasticsearch, &numbers("t", 10))?;
    let node = rig.search.url.trim_start_matches("http://").parse()?;
    let at = |url: String| rig.manifest.clone().set("/spec/sinks/0/elasticsearch/url", url);
    Syncline::check_refuses(&at(format!("https://{node}")), &["speaks plain HTTP", "Write http://"])?;
    let beside = |url: String| rig.manifest.clone().set("/spec/sinks/0/elasticsearch/fallbackUrls", json!([url]));
    let mysql = beside(format!("http://{}", rig.db.address));
    Syncline::check_refuses(&mysql, &["speaks the MySQL protocol", "usually 9200"])?;
    Syncline::check_refuses(&beside(Search::opensearch()?.url.clone()), &["not nodes of one cluster"])?;
    Syncline::check_refuses(&beside(format!("https://{node}")), &["must have the scheme of url"])?;
    let secured = SecuredElasticsearch::shared()?.search.url.replace("https:", "http:");
    Syncline::check_refuses(&at(secured), &["speaks TLS", "Write https://"])?;

    let proxies = [Proxy::start(node)?, Proxy::start(node)?];
    rig.set("/spec/sinks/0/elasticsearch/url", format!("http://{}", proxies[0].address));
    rig.set("/spec/sinks/0/elasticsearch/fallbackUrls", json!([format!("http://{}", proxies[1].address)]));
    Syncline::check(&rig.manifest)?.ensure(0, &[])?;
    let pipeline = rig.run()?;
    wait_equal(&rig.db, "t", &rig.index("t"))?;
    for proxy in &proxies {
        proxy.refuse(true);
        proxy.cut();
        rig.db.execute("UPDATE t SET n = n + 1")?;
        wait_equal(&rig.db, "t", &rig.index("t"))?;
        proxy.refuse(false);
    }
    wait_healthy(&pipeline)
}

/// Stands before a real node. While `budget` lasts, it keeps every other bulk item back and answers it with 429.
async fn overloaded(
    node: String,
    budget: Arc<AtomicUsize>,
    method: Method,
    uri: Uri,
    body: String,
) -> (StatusCode, String) {
    let (mut forwarded, mut rejected) = (String::new(), Vec::new());
    let mut lines = body.lines().filter(|_| uri.path() == "/_bulk");
    for position in 0.. {
        let Some(action) = lines.next() else { break };
        let document = action.starts_with(r#"{"index""#).then(|| lines.next()).flatten();
        let spend = || budget.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |left| left.checked_sub(1)).is_ok();
        if position % 2 == 1 && spend() {
            rejected.push(position);
        } else {
            forwarded.extend([action].into_iter().chain(document).flat_map(|line| [line, "\n"]));
        }
    }
    let client = reqwest::Client::builder().no_proxy().build().expect("a plain client can be built");
    let request = client.request(method, format!("{node}{uri}")).header("content-type", "application/json");
    let response =
        request.body(if rejected.is_empty() { body } else { forwarded }).send().await.expect("the node answers");
    let (status, mut answer) = (response.status(), response.json::<Value>().await.expect("the node answers in JSON"));
    for position in rejected {
        let item = json!({"index": {"status": 429, "error": {"type": "es_rejected_execution_exception"}}});
        answer["items"].as_array_mut().expect("a bulk answer has items").insert(position, item);
    }
    (status, answer.to_string())
}

#[test]
fn items_that_are_rejected_with_429_are_sent_again() -> Result<()> {
    let mut rig = Rig::new(&numbers("t", 200))?;
    rig.keep_only(SEARCH);
    let (node, budget, address) = (rig.search.url.clone(), Arc::new(AtomicUsize::new(120)), network::free_address()?);
    let left = budget.clone();
    let routes =
        Router::new().fallback(move |method, uri, body| overloaded(node.clone(), budget.clone(), method, uri, body));
    let listener = background().block_on(tokio::net::TcpListener::bind(address))?;
    background().spawn(async { axum::serve(listener, routes).await });
    rig.set("/spec/sinks/0/elasticsearch/url", format!("http://{address}"));

    let pipeline = rig.run()?;
    wait_equal(&rig.db, "t", &rig.index("t"))?;
    assert_eq!(left.load(Ordering::Relaxed), 0);
    assert!(!pipeline.log().contains("TableStopped"));
    Ok(())
}

#[test]
fn an_item_that_the_mapping_refuses_is_held_alone() -> Result<()> {
    let mut rig = Rig::new(&format!("{} {}", numbers("good", 3), numbers("narrow", 3)))?;
    rig.keep_only(SEARCH);
    let index = format!("/{}", rig.index("narrow").name);
    rig.search.put(&index, &json!({"mappings": {"properties": {"n": {"type": "byte"}}}}))?;
    let pipeline = rig.run()?;
    wait_equal(&rig.db, "narrow", &rig.index("narrow"))?;
    assert_eq!(rig.search.get(&index)?[&index[1..]]["settings"]["index"]["gc_deletes"], "30m");

    rig.db.execute("BEGIN; INSERT INTO narrow VALUES (8675309, 5551212); UPDATE good SET n = 0; COMMIT")?;
    let problem =
        wait_stopped(&pipeline, SEARCH, "narrow", "in field n of type byte: Value … is out of range for a byte")?;
    wait_equal(&rig.db, "good", &rig.index("good"))?;
    assert!(["8675309", "5551212"].iter().all(|row| !problem.message.contains(row) && !pipeline.log().contains(row)));

    rig.search.delete(&index)?;
    wait_equal(&rig.db, "narrow", &rig.index("narrow"))?;
    wait_healthy(&pipeline)
}

#[test]
fn an_outage_is_reported_and_loses_nothing() -> Result<()> {
    let mut rig = Rig::new(&numbers("t", 10))?;
    let proxy = Proxy::start(rig.search.url.trim_start_matches("http://").parse()?)?;
    rig.set("/spec/sinks/0/elasticsearch/url", format!("http://{}", proxy.address));
    let pipeline = rig.synced(&["t"])?;
    proxy.refuse(true);
    proxy.cut();
    rig.db.execute("DELETE FROM t WHERE id < 4; ALTER TABLE t ADD c INT; UPDATE t SET c = 1")?;
    wait_problem(&pipeline, SEARCH, "SinkUnreachable")?;
    wait_equal(&rig.db, "t", &rig.table("t"))?;
    proxy.refuse(false);
    rig.wait_equal("t")?;
    wait_healthy(&pipeline)?;
    wait_metric(&pipeline, "syncline_loader_delay_seconds_count", SEARCH, 10.0)?;
    wait_metric(&pipeline, "syncline_loader_request_seconds_count", SEARCH, 2.0)
}
