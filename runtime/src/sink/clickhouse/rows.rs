//! Reads and sweeps a target's rows. FINAL gives each key's highest version, and leaves out deletes.

use async_trait::async_trait;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use super::{
    client::{Request, lines, quote},
    composite,
    replicas::Replicas,
    table::REMOVED,
};
use crate::sink::{
    Cursor, Dates, Failure, LOWEST_OWN_VERSION, ORIGIN, Older, Progress, Queries, Rows, Search, Stored, Target,
    VERSION, Wanted,
    sql::{Sql, literal, where_clause},
};

const PARTITIONS_PER_CALL: usize = 100;

impl Replicas {
    fn from(&self, target: &Target, condition: &str) -> String {
        format!("FROM {} FINAL {}", self.client.qualified(&target.name), where_clause(target, condition))
    }

    async fn one_row<T: DeserializeOwned>(&self, target: &Target, query: String) -> Result<Option<T>, Failure> {
        Ok(self.client.parse(&self.read(&target.name, Request::query(query)).await?)?.pop())
    }
}

impl Sql for Replicas {
    const ROWS_PER_PAGE: usize = 10_000;

    fn quote(name: &str) -> String {
        quote(name)
    }

    async fn select(&self, target: &Target, condition: &str, ending: &str) -> Result<Vec<Stored>, Failure> {
        let query = Request::query(format!("SELECT * {}{ending}", self.from(target, condition)));
        let answer = self.read(&target.name, query).await?;
        Ok(lines(&answer).filter_map(|line| composite::stored(target, line)).collect())
    }
}

#[async_trait]
impl Rows for Replicas {
    async fn scan(&self, target: &Target, cursor: &mut Cursor) -> Result<Vec<Stored>, Failure> {
        self.next_page(target, "1", cursor).await
    }

    async fn fetch(&self, target: &Target, wanted: &[Wanted]) -> Result<Vec<Stored>, Failure> {
        let keys = Self::key_literals(target, wanted, &Dates::in_zone(jiff::tz::TimeZone::UTC));
        if keys.is_empty() { Ok(Vec::new()) } else { self.select_keys(target, &keys).await }
    }

    fn queries(&self) -> Option<&dyn Queries> {
        Some(self)
    }
}

#[async_trait]
impl Queries for Replicas {
    async fn highest_version(&self, target: &Target) -> Result<u64, Failure> {
        // Without FINAL, deletes count too.
        let table = self.client.qualified(&target.name);
        let query = format!("SELECT max({VERSION}) AS n FROM {table} {}", where_clause(target, "1"));
        Ok(self.one_row::<Value>(target, query).await?.and_then(|row| row["n"].as_u64()).unwrap_or(0))
    }

    async fn count_older(&self, target: &Target, older_than: u64) -> Result<Older, Failure> {
        #[derive(Deserialize)]
        struct OlderRows {
            older: u64,
            others: u64,
        }
        let rows = self.from(target, &format!("{VERSION} < {older_than}"));
        let query = format!("SELECT count() AS older, countIf({VERSION} < {LOWEST_OWN_VERSION}) AS others {rows}");
        let counts: Option<OlderRows> = self.one_row(target, query).await?;
        Ok(counts.map(|counts| Older { rows: counts.older, foreign: counts.others }).unwrap_or_default())
    }

    async fn sweep(&self, target: &Target, older_than: u64) -> Result<Progress, Failure> {
        let key: Vec<_> = Self::quoted_key(target).into_iter().chain(target.origin().map(|_| ORIGIN.into())).collect();
        let (key, table) = (key.join(", "), self.client.qualified(&target.name));
        let rows = self.from(target, &format!("{VERSION} < {older_than}"));
        let insert = format!("INSERT INTO {table} ({key}, {VERSION}, {REMOVED}) SELECT {key}, {older_than}, 1 {rows}");
        // Where the user may not lift the limit on partitions, the rows go one partition at a time.
        match self.insert_selected(&target.name, insert.clone()).await {
            Err(Failure::TooLarge(_)) => {}
            outcome => return outcome.map(|()| Progress::Done),
        }
        let partitions = format!("SELECT DISTINCT _partition_id AS id {rows} LIMIT {PARTITIONS_PER_CALL}");
        let partitions = self.client.parse::<Value>(&self.read(&target.name, Request::query(partitions)).await?)?;
        for partition in partitions.iter().filter_map(|row| row["id"].as_str()) {
            self.insert_selected(&target.name, format!("{insert} AND _partition_id = {}", literal(partition))).await?;
        }
        Ok(if partitions.len() < PARTITIONS_PER_CALL { Progress::Done } else { Progress::Pending })
    }

    async fn find(&self, target: &Target, search: &Search<'_>) -> Result<Vec<(u64, Vec<Value>)>, Failure> {
        self.search(target, search).await
    }
}
