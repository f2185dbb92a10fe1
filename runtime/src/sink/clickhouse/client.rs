//! Statements over the HTTP interface.

use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use reqwest::{Method, StatusCode, header::CONNECTION};
use serde::de::DeserializeOwned;
use syncline_crds::report::Problem;

use super::errors::{self, Context, Error, Kind, SIZE_LIMIT};
use crate::{
    config::Config,
    sink::{Failure, http::Http},
};

/// Set with each request, so that no profile changes what is stored or when it counts as stored.
const SETTINGS: [(&str, &str); 17] = [
    ("async_insert", "0"),
    ("insert_deduplicate", "0"),
    ("date_time_input_format", "basic"),
    ("date_time_output_format", "simple"),
    ("precise_float_parsing", "1"),
    ("input_format_allow_errors_num", "0"),
    ("input_format_allow_errors_ratio", "0"),
    ("input_format_skip_unknown_fields", "1"),
    ("input_format_json_read_numbers_as_strings", "1"),
    ("input_format_json_read_objects_as_strings", "1"),
    ("input_format_json_read_arrays_as_strings", "1"),
    ("output_format_json_quote_64bit_integers", "0"),
    ("mutations_sync", "2"),
    ("max_query_size", "67108864"),
    // Otherwise an error could follow a status of 200.
    ("wait_end_of_query", "1"),
    // Text in a JSON column stays text.
    ("input_format_try_infer_dates", "0"),
    ("input_format_try_infer_datetimes", "0"),
];

pub struct QueryClient {
    pub http: Http,
    pub database: String,
    user: Option<String>,
    password: Option<String>,
    /// An insert has met the limit on partitions, and the user may lift it.
    lifts_partition_limit: AtomicBool,
}

#[derive(Clone, Default)]
pub struct Request {
    /// With it, the body holds rows. Otherwise the body is the statement.
    insert: Option<String>,
    body: Bytes,
    parameters: Vec<(&'static str, String)>,
    closes_connection: bool,
}

impl Request {
    pub fn statement(text: String) -> Self {
        Self { body: text.into(), ..Self::default() }
    }

    /// Its answer has each row as a line of JSON.
    pub fn query(text: String) -> Self {
        Self::statement(text + " FORMAT JSONEachRow")
    }

    pub fn insert(qualified_table: &str, rows: Bytes) -> Self {
        let insert = Some(format!("INSERT INTO {qualified_table} FORMAT JSONEachRow"));
        Self { insert, body: rows, ..Self::default() }
    }

    pub fn with(mut self, parameter: &'static str, value: impl ToString) -> Self {
        self.parameters.push((parameter, value.to_string()));
        self
    }

    /// So that a balancer of connections may give the next request to another server.
    pub fn closing_connection(self) -> Self {
        Self { closes_connection: true, ..self }
    }
}

pub fn quote(name: &str) -> String {
    format!("`{}`", name.replace('\\', "\\\\").replace('`', "\\`"))
}

pub fn lines(answer: &[u8]) -> impl Iterator<Item = &[u8]> {
    answer.split(|byte| *byte == b'\n').filter(|line| !line.is_empty())
}

impl QueryClient {
    pub fn new(config: &Config, sink: &syncline_crds::Sink, spec: &syncline_crds::ClickHouse) -> Result<Self, Problem> {
        Ok(Self {
            http: Http::new(config, sink, "ClickHouse", &spec.url, &spec.tls)?
                .usual_port(8123)
                .with_fallbacks(&spec.fallback_urls)?,
            database: spec.database.clone(),
            user: spec.user.clone(),
            password: spec.password.as_ref().map(|secret| config.password(secret).map(str::to_owned)).transpose()?,
            lifts_partition_limit: AtomicBool::new(false),
        })
    }

    pub fn qualified(&self, table: &str) -> String {
        format!("{}.{}", quote(&self.database), quote(table))
    }

    pub async fn execute(&self, request: Request) -> Result<(), Failure> {
        Ok(self.send(request).await.map(drop)?)
    }

    pub async fn rows<T: DeserializeOwned>(&self, query: String) -> Result<Vec<T>, Failure> {
        self.parse(&self.send(Request::query(query)).await?)
    }

    pub fn parse<T: DeserializeOwned>(&self, answer: &[u8]) -> Result<Vec<T>, Failure> {
        let row = |line| serde_json::from_slice(line).map_err(|_| self.http.unexpected(StatusCode::OK).into());
        lines(answer).map(row).collect()
    }

    /// One insert over many partitions makes fewer parts than the same rows in several, so the limit on them is lifted
    /// once it is met, where the user may do that.
    pub async fn send(&self, request: Request) -> Result<Bytes, Error> {
        let lifted = |request: Request| request.with("max_partitions_per_insert_block", 0);
        if self.lifts_partition_limit.load(Ordering::Relaxed) {
            match self.send_once(lifted(request.clone())).await {
                Err(error) if error.kind == Kind::SettingForbidden => {
                    self.lifts_partition_limit.store(false, Ordering::Relaxed);
                }
                outcome => return outcome,
            }
        }
        let over_limit = match self.send_once(request.clone()).await {
            Err(error) if error.kind == Kind::TooManyPartitions => error,
            outcome => return outcome,
        };
        match self.send_once(lifted(request)).await {
            Err(error) if error.kind == Kind::SettingForbidden => Err(over_limit),
            outcome => {
                self.lifts_partition_limit.store(true, Ordering::Relaxed);
                outcome
            }
        }
    }

    async fn send_once(&self, request: Request) -> Result<Bytes, Error> {
        let Request { insert, body, parameters, closes_connection } = request;
        let is_default = |(name, _): &(&str, &str)| parameters.iter().all(|(chosen, _)| chosen != name);
        let (base, defaults) = (self.http.endpoints.current(), Vec::from_iter(SETTINGS.into_iter().filter(is_default)));
        let mut post = self.http.request(Method::POST, self.http.url(&[""]));
        post = post.query(&defaults).query(&parameters).query(&[("query", &insert)]);
        if let Some(user) = &self.user {
            post = post.basic_auth(user, self.password.as_ref());
        }
        if closes_connection {
            post = post.header(CONNECTION, "close");
        }
        let answer = self.http.send(post.body(body)).await?;
        match answer.status {
            StatusCode::OK => return Ok(answer.body),
            StatusCode::PAYLOAD_TOO_LARGE => return Err(Failure::TooLarge(SIZE_LIMIT).into()),
            _ => {}
        }
        let (address, database) = (self.http.address(), quote(&self.database));
        let context = Context { address: &address, quoted_database: &database, has_rows: insert.is_some() };
        let error = errors::interpret(&String::from_utf8_lossy(&answer.body), &context);
        let error = error.unwrap_or_else(|| self.http.unexpected(answer.status).into());
        if error.kind == Kind::ReplicaCutOff {
            self.http.endpoints.failed(base);
        }
        Err(error)
    }
}
