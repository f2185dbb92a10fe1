//! Searches among one origin's documents, and sweeps them.

use async_trait::async_trait;
use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};
use syncline_crds::report::{Problem, Reason};

use super::{
    bulk,
    client::{Client, alias_of},
    source::Sources,
};
use crate::sink::{
    Cursor, Failure, LOWEST_OWN_VERSION, Location, ORIGIN, Older, Progress, Queries, Rows, Search, Stored, Target,
    VERSION, Wanted,
};

const SWEEP_PAGE: usize = 5000;
/// Each call to one of Amazon's collections begins with a long wait, so it does more.
const SWEEP_PAGES_OF_A_COLLECTION: usize = 20;
const SCAN_PAGE: usize = 2000;
const SCROLL: &str = "10m";

/// Makes all that has been acknowledged so far visible, and gives the query for the origin's documents that match.
async fn refreshed_query(client: &Client, target: &Target, filters: &[Value]) -> Result<Value, Failure> {
    if !client.refresh(&target.name).await? {
        return Err(partial(target));
    }
    let origin = target.origin().map(|origin| json!({"term": {ORIGIN: origin}}));
    Ok(json!({"bool": {"filter": filters.iter().chain(&origin).collect::<Vec<_>>()}}))
}

fn partial(target: &Target) -> Failure {
    Problem::new(
        Reason::SinkFailing,
        format!("some shards of index {} do not answer. Check the cluster's health", target.name),
    )
    .into()
}

/// A partial answer is a failure.
async fn search(client: &Client, target: &Target, filters: &[Value], mut body: Value) -> Result<Value, Failure> {
    body["query"] = refreshed_query(client, target, filters).await?;
    search_again(client, target, &body).await
}

async fn search_again(client: &Client, target: &Target, body: &Value) -> Result<Value, Failure> {
    let found = client.call(Method::POST, &[&target.name, "_search"], Some(body)).await?;
    let is_whole = found["_shards"]["successful"] == found["_shards"]["total"] && found["timed_out"] != true;
    if is_whole { Ok(found) } else { Err(partial(target)) }
}

#[derive(Deserialize)]
struct SearchPage {
    _scroll_id: Option<String>,
    _shards: Value,
    timed_out: bool,
    hits: Hits,
}

#[derive(Deserialize)]
struct Hits {
    hits: Vec<Hit>,
}

#[derive(Deserialize)]
struct Hit {
    _id: String,
    _routing: Option<String>,
    _source: Box<RawValue>,
}

async fn page(client: &Client, target: &Target, request: reqwest::RequestBuilder) -> Result<SearchPage, Failure> {
    let page: SearchPage = client.parse(&client.send(request).await?)?;
    if page._shards["successful"] == page._shards["total"] && !page.timed_out { Ok(page) } else { Err(partial(target)) }
}

fn rows(target: &Target, hits: Hits) -> Vec<Stored> {
    let sources = Sources::new(target);
    let row = |hit: Hit| {
        Stored::of_object(target, &sources.restore(hit._source.get().as_bytes())).map(|row| Stored {
            id: Some(hit._id.into()),
            routing: hit._routing,
            ..row
        })
    };
    hits.hits.into_iter().filter_map(row).collect()
}

fn hits(found: &Value) -> &[Value] {
    found["hits"]["hits"].as_array().map_or(&[], Vec::as_slice)
}

/// Also matches documents that have no version.
fn below(version: u64) -> Value {
    json!({"bool": {"must_not": {"range": {VERSION: {"gte": version}}}}})
}

/// Where there are no scrolls. The cursor holds the next page's search.
async fn scan_by_id(client: &Client, target: &Target, cursor: &mut Cursor) -> Result<Vec<Stored>, Failure> {
    if cursor.at.is_null() {
        cursor.at = json!({"size": SCAN_PAGE, "sort": "_id", "query": refreshed_query(client, target, &[]).await?});
    }
    let request = client.request(Method::POST, &[&target.name, "_search"]).json(&cursor.at);
    let SearchPage { hits, .. } = page(client, target, request).await?;
    cursor.at["search_after"] = json!([hits.hits.last().map(|hit| &hit._id)]);
    cursor.is_done = hits.hits.len() < SCAN_PAGE;
    Ok(rows(target, hits))
}

fn address(id: Option<&[u8]>, routing: Option<&str>) -> Value {
    let mut address = json!({"_id": String::from_utf8_lossy(id.unwrap_or_default())});
    routing.into_iter().for_each(|routing| address["routing"] = routing.into());
    address
}

/// A get needs no refresh.
async fn get_all(client: &Client, target: &Target, addresses: Vec<Value>) -> Result<Vec<Stored>, Failure> {
    #[derive(Deserialize)]
    struct Documents {
        docs: Vec<Box<RawValue>>,
    }
    if addresses.is_empty() {
        return Ok(Vec::new());
    }
    let request = client.request(Method::POST, &[&target.name, "_mget"]).json(&json!({"docs": addresses}));
    let (Documents { docs }, mut hits) = (client.parse(&client.send(request).await?)?, Vec::new());
    for document in docs {
        match serde_json::from_str(document.get()) {
            Ok(hit) => hits.push(hit),
            Err(_) => match serde_json::from_str::<Value>(document.get()).unwrap_or_default() {
                absent if absent["found"] == false => {}
                failed if failed["error"]["type"] == "index_not_found_exception" => return Err(Failure::Missing),
                _ => return Err(partial(target)),
            },
        }
    }
    Ok(rows(target, Hits { hits }))
}

/// Each document only if it is still the one that the search saw.
async fn delete_hits(client: &Client, target: &Target, hits: &[Value]) -> Result<(), Failure> {
    let line = |hit: &Value| {
        let mut delete = json!({
            "_index": alias_of(&target.name),
            "_id": hit["_id"],
            "if_seq_no": hit["_seq_no"],
            "if_primary_term": hit["_primary_term"],
        });
        if let Some(routing) = hit.get("_routing") {
            delete["routing"] = routing.clone();
        }
        format!("{}\n", json!({"delete": delete}))
    };
    let failures = bulk::send(client, hits.iter().map(line).collect::<String>().into(), hits.len()).await?;
    failures.into_iter().next().map_or(Ok(()), |(_, failure)| Err(failure))
}

#[async_trait]
impl Rows for Client {
    async fn scan(&self, target: &Target, cursor: &mut Cursor) -> Result<Vec<Stored>, Failure> {
        if self.is_collection() {
            return scan_by_id(self, target, cursor).await;
        }
        let request = if cursor.at.is_null() {
            let body = json!({"size": SCAN_PAGE, "sort": "_doc", "query": refreshed_query(self, target, &[]).await?});
            self.request(Method::POST, &[&target.name, "_search"]).query(&[("scroll", SCROLL)]).json(&body)
        } else {
            self.request(Method::POST, &["_search", "scroll"]).json(&json!({"scroll": SCROLL, "scroll_id": cursor.at}))
        };
        let SearchPage { _scroll_id: id, hits, .. } = page(self, target, request).await?;
        (cursor.is_done, cursor.at) = (hits.hits.len() < SCAN_PAGE, id.into());
        if cursor.is_done {
            // It would expire by itself.
            let _ = self.call(Method::DELETE, &["_search", "scroll"], Some(&json!({"scroll_id": cursor.at}))).await;
        }
        Ok(rows(target, hits))
    }

    /// A search for ids, unlike a get, also finds a document that has another routing.
    async fn fetch(&self, target: &Target, wanted: &[Wanted]) -> Result<Vec<Stored>, Failure> {
        if self.is_collection() && target.epoch.layout.routing.is_none() {
            return get_all(self, target, wanted.iter().map(|row| address(row.id.as_deref(), None)).collect()).await;
        }
        let mut found = Vec::new();
        for wanted in wanted.chunks(SCAN_PAGE) {
            let ids: Vec<_> = wanted.iter().filter_map(|row| row.id.as_deref()).map(String::from_utf8_lossy).collect();
            let query = refreshed_query(self, target, &[json!({"ids": {"values": ids}})]).await?;
            let body = json!({"size": 10_000, "sort": "_doc", "query": query});
            let request = self.request(Method::POST, &[&target.name, "_search"]).json(&body);
            found.extend(rows(target, page(self, target, request).await?.hits));
        }
        Ok(found)
    }

    async fn get(&self, target: &Target, places: &[&Location]) -> Result<Vec<Stored>, Failure> {
        let addresses = places.iter().map(|place| address(place.id.as_deref(), place.routing.as_deref())).collect();
        get_all(self, target, addresses).await
    }

    fn queries(&self) -> Option<&dyn Queries> {
        Some(self)
    }
}

#[async_trait]
impl Queries for Client {
    /// What a query on text matches depends on the field's mapping, which may be the user's.
    fn finds_folded(&self) -> bool {
        false
    }

    async fn highest_version(&self, target: &Target) -> Result<u64, Failure> {
        let body = json!({"size": 1, "_source": false, "sort": {VERSION: "desc"}});
        let found = search(self, target, &[json!({"exists": {"field": VERSION}})], body).await?;
        Ok(hits(&found).first().and_then(|hit| hit["sort"][0].as_u64()).unwrap_or(0))
    }

    async fn count_older(&self, target: &Target, older_than: u64) -> Result<Older, Failure> {
        let body =
            json!({"size": 0, "track_total_hits": true, "aggs": {"foreign": {"filter": below(LOWEST_OWN_VERSION)}}});
        let found = search(self, target, &[below(older_than)], body).await?;
        let count = |number: &Value| number.as_u64().ok_or_else(|| self.http.unexpected(reqwest::StatusCode::OK));
        Ok(Older {
            rows: count(&found["hits"]["total"]["value"])?,
            foreign: count(&found["aggregations"]["foreign"]["doc_count"])?,
        })
    }

    async fn sweep(&self, target: &Target, older_than: u64) -> Result<Progress, Failure> {
        let (order, pages) = if self.is_collection() { ("_id", SWEEP_PAGES_OF_A_COLLECTION) } else { ("_doc", 1) };
        let mut body = json!({"size": SWEEP_PAGE, "_source": false, "seq_no_primary_term": true, "sort": order});
        body["query"] = refreshed_query(self, target, &[below(older_than)]).await?;
        for _ in 0..pages {
            let found = search_again(self, target, &body).await?;
            let Some(last) = hits(&found).last() else { return Ok(Progress::Done) };
            delete_hits(self, target, hits(&found)).await?;
            body["search_after"] = last["sort"].clone();
        }
        Ok(Progress::Pending)
    }

    async fn find(&self, target: &Target, wanted: &Search<'_>) -> Result<Vec<(u64, Vec<Value>)>, Failure> {
        let key: Vec<_> = target.epoch.schema.key_columns().map(|column| column.name.as_str()).collect();
        let filters = [
            json!({"terms": {wanted.column: wanted.values}}),
            json!({"range": {VERSION: {"gte": wanted.versions.start, "lt": wanted.versions.end}}}),
        ];
        let found =
            search(self, target, &filters, json!({"size": Search::LIMIT, "_source": key, "sort": VERSION})).await?;
        let sources = Sources::new(target);
        let row = |hit: &Value| {
            let source: Value = serde_json::from_slice(&sources.restore(hit["_source"].to_string().as_bytes())).ok()?;
            Some((hit["sort"][0].as_u64()?, key.iter().map(|name| source[name].clone()).collect()))
        };
        Ok(hits(&found).iter().filter_map(row).collect())
    }
}
