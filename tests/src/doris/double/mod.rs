//! A stand-in for Apache Doris: frontends that speak MySQL's protocol and HTTP, and a backend that takes loads.
//!
//! It refuses what Doris refuses. What it does not model it also refuses, saying so, rather than guess. Each rule names
//! the file of `apache/doris`, or the page of its manual, that it follows.

mod accounts;
mod backend;
mod catalog;
mod faults;
mod frontend;
mod frontends;
mod group_commit;
mod load;
mod packets;
mod printing;
mod query_port;
mod serve;
mod settings;
mod sql;
mod statements;
mod table;
mod value;

use std::{
    net::SocketAddr,
    ops::Deref,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use anyhow::{Result, ensure};
use axum::http::HeaderMap;
pub use backend::inflated;
use base64::{Engine, prelude::BASE64_STANDARD};
pub use faults::{Fault, StatementFault};
pub use settings::{DorisRelease, DorisSettings};
use tokio::{sync::watch, task::AbortHandle};

use self::{
    accounts::Account,
    catalog::{Catalog, LabelState, TableName},
    faults::Behaviour,
    frontends::{Entrance, Frontends},
};
use super::Doris;
use crate::{Pki, stack::network};

/// Why Doris said no, in its own words.
type Refusal = String;

/// One Stream Load request that reached the backend.
#[derive(Clone, Debug)]
pub struct Load {
    pub table: String,
    pub label: String,
    pub rows: usize,
    /// As they were sent, compressed or not.
    pub bytes: usize,
    pub committed: bool,
    pub group_commit: bool,
    pub headers: HeaderMap,
}

/// What has happened, for tests to look at.
#[derive(Default)]
struct Journal {
    loads: Vec<Load>,
    redirects: Vec<HeaderMap>,
    statements: Vec<String>,
    largest_result_bytes: usize,
    error_logs: Vec<String>,
}

struct State {
    settings: DorisSettings,
    backend: SocketAddr,
    http_port: u16,
    frontends: Frontends,
    catalog: Mutex<Catalog>,
    behaviour: Mutex<Behaviour>,
    journal: Mutex<Journal>,
    holding: watch::Sender<bool>,
    delivered: watch::Sender<bool>,
    /// Statements that hold this text wait.
    held_text: watch::Sender<Option<String>>,
}

impl State {
    fn catalog(&self) -> MutexGuard<'_, Catalog> {
        self.catalog.lock().expect("no holder panics")
    }

    fn behaviour(&self) -> MutexGuard<'_, Behaviour> {
        self.behaviour.lock().expect("no holder panics")
    }

    fn journal(&self) -> MutexGuard<'_, Journal> {
        self.journal.lock().expect("no holder panics")
    }

    fn table_name(&self, database: &str, table: &str) -> TableName {
        TableName::new(database, table, self.settings.lower_case_table_names)
    }

    /// With HTTP's basic authentication.
    fn log_in(&self, headers: &HeaderMap, host: &str) -> Result<Account, Refusal> {
        let encoded = serve::header(headers, "authorization").and_then(|value| value.strip_prefix("Basic "));
        let decoded = encoded.and_then(|text| String::from_utf8(BASE64_STANDARD.decode(text).ok()?).ok());
        let (name, given) = decoded.as_deref().and_then(|text| text.split_once(':')).unwrap_or_default();
        self.catalog().accounts.log_in(name, host, |password| password == given)
    }
}

/// Dereferences to a [`Doris`] client for itself.
pub struct DorisDouble {
    client: Doris,
    state: Arc<State>,
    backend_url: String,
    servers: Vec<AbortHandle>,
}

impl DorisDouble {
    /// It may read, load, alter, create and drop any table, and is no administrator.
    pub const USER: &str = "loader";
    pub const PASSWORD: &str = "doris-s3cret";

    pub fn start() -> Result<Self> {
        Self::with(DorisSettings::default())
    }

    pub fn start_https(pki: &Pki) -> Result<Self> {
        Self::with(DorisSettings { tls: Some(pki.clone()), ..DorisSettings::default() })
    }

    pub fn with(settings: DorisSettings) -> Result<Self> {
        ensure!(settings.release.has_compute_groups() || !settings.decoupled, "decoupled mode came with Doris 3.0");
        let (http, query, backend) = (network::free_address()?, network::free_address()?, network::free_address()?);
        let tls = settings.tls.as_ref().map(serve::acceptor).transpose()?;
        let ca = settings.tls.as_ref().map(|pki| pki.ca.as_str());
        let mut client = Doris::new(format!("{}://{http}", settings.scheme()), query.port(), ca)?;
        let state = Arc::new(State {
            backend,
            http_port: http.port(),
            frontends: Frontends::new(settings.frontends),
            catalog: Mutex::new(Catalog::new(settings.clone())),
            behaviour: Mutex::default(),
            journal: Mutex::default(),
            holding: watch::Sender::new(false),
            delivered: watch::Sender::new(false),
            held_text: watch::Sender::new(None),
            settings,
        });

        let mut servers = vec![serve::spawn(backend, None, backend::routes(state.clone()))?];
        if tls.is_some() {
            let proxy = network::free_address()?;
            servers.push(serve::spawn(proxy, tls.clone(), backend::routes(state.clone()))?);
            client.backend_url = Some(format!("https://{proxy}"));
        }
        let count = state.settings.frontends;
        for frontend in (0..count).filter(|_| count > 1).map(Some).chain([None]) {
            let entrance = || frontend.map_or(Entrance::Service(0.into()), Entrance::Frontend);
            let at =
                |service: SocketAddr| SocketAddr::new(frontend.map_or(service.ip(), Frontends::host), service.port());
            servers.push(serve::spawn(at(http), tls.clone(), frontend::routes(state.clone(), entrance()))?);
            servers.push(query_port::spawn(at(query), tls.clone(), state.clone(), entrance())?);
        }
        let backend_url = client.backend_url.clone().unwrap_or_else(|| format!("http://{backend}"));
        Ok(Self { client, state, backend_url, servers })
    }

    pub fn backend_url(&self) -> &str {
        &self.backend_url
    }

    /// A client as `root`, who can make users and grant privileges.
    pub fn admin(&self) -> Doris {
        self.as_user("root", "")
    }

    /// A client of one of several frontends, which have the same ports on hosts of their own.
    pub fn frontend(&self, index: usize) -> Doris {
        assert!(self.state.settings.frontends > index.max(1), "only one of several frontends has its own address");
        let url = self.url.replace(&self.state.backend.ip().to_string(), &Frontends::host(index).to_string());
        Doris { url, ..self.client.clone() }
    }

    /// While a frontend is down its connections break, and the Service passes it over.
    pub fn set_frontend_up(&self, index: usize, is_up: bool) {
        self.state.frontends.set_up(index, is_up);
    }

    /// Closes the connections to the MySQL port; new ones work.
    pub fn cut_sql_connections(&self) {
        self.state.frontends.cut_all();
    }

    pub fn set_live_backends(&self, count: usize) {
        self.state.catalog().live_backends = count;
    }

    /// Queues a fault for the next statement that holds this text.
    pub fn fail_next_statement(&self, text: &str, fault: StatementFault) {
        self.state.behaviour().statement_faults.push((text.to_owned(), fault));
    }

    /// Until it is set to `None`, statements that hold this text wait. They then run, even if their clients have gone.
    pub fn hold_statements(&self, text: Option<&str>) {
        self.state.held_text.send_replace(text.map(str::to_owned));
    }

    pub fn held_statements(&self) -> usize {
        self.state.behaviour().held_statements
    }

    /// Every statement that came by either port, in order, but for those of [`Doris::sql`].
    pub fn statements(&self) -> Vec<String> {
        self.state.journal().statements.clone()
    }

    /// The size of the values in the largest answer to one of [`Self::statements`].
    pub fn largest_result_bytes(&self) -> usize {
        self.state.journal().largest_result_bytes
    }

    /// The headers of each request that asked a frontend for a backend.
    pub fn redirects(&self) -> Vec<HeaderMap> {
        self.state.journal().redirects.clone()
    }

    /// While on, no rewrite of a column ends.
    pub fn hold_schema_changes(&self, on: bool) {
        self.state.catalog().schema_changes.are_held = on;
    }

    /// The next rewrite of a column is accepted, and then ends as CANCELLED with this message.
    pub fn cancel_next_schema_change(&self, message: &str) {
        self.state.catalog().schema_changes.next_failure = Some(message.to_owned());
    }

    /// Makes the frontend redirect to another `host:port`, as it does to cluster-internal names in Kubernetes.
    pub fn redirect_to(&self, authority: &str) {
        self.state.behaviour().redirect_authority = Some(authority.to_owned());
    }

    /// Queues a fault for one load. Faults strike in the order in which they were queued.
    pub fn fail_next(&self, fault: Fault) {
        self.state.behaviour().queued.push_back(fault);
    }

    /// How many queued faults have yet to strike.
    pub fn pending_faults(&self) -> usize {
        let behaviour = self.state.behaviour();
        behaviour.queued.len() + behaviour.statement_faults.len()
    }

    /// A fault for every load, until it is set to `None`.
    pub fn fail_always(&self, fault: Option<Fault>) {
        self.state.behaviour().standing = fault;
    }

    /// While on, loads claim their labels and wait. They then commit, even if their clients have gone.
    pub fn hold(&self, on: bool) {
        self.state.holding.send_replace(on);
    }

    pub fn deliver_late_loads(&self) {
        self.state.delivered.send_replace(true);
    }

    /// Adds to the time that every load takes.
    pub fn set_latency(&self, latency: Duration) {
        self.state.behaviour().latency = latency;
    }

    /// Slows each load by itself, so that more connections bring more throughput.
    pub fn limit_each_connection(&self, rows_per_second: Option<f64>) {
        self.state.behaviour().rate_per_connection = rows_per_second;
    }

    /// Caps all loads together, so that more connections bring nothing.
    pub fn limit_total(&self, rows_per_second: Option<f64>) {
        self.state.behaviour().total_rate = rows_per_second;
    }

    /// Refuses larger bodies, as `streaming_load_max_mb` does.
    pub fn limit_body(&self, bytes: Option<usize>) {
        self.state.behaviour().most_bytes = bytes;
    }

    /// Sets `string_type_length_soft_limit_bytes`.
    pub fn limit_strings(&self, bytes: usize) {
        self.state.catalog().most_string_bytes = bytes;
    }

    /// Makes a change of a column's type run in the background for this long.
    pub fn set_rewrite_time(&self, time: Duration) {
        self.state.catalog().schema_changes.rewrite_time = time;
    }

    /// Drops delete markers, as a base compaction does. An older write can then bring a row back.
    pub fn compact(&self) {
        self.state.catalog().compact();
    }

    /// Forgets finished labels, as Doris does after 12 hours or 2,000 newer loads.
    pub fn expire_labels(&self) {
        self.state.catalog().labels.retain(|_, state| *state == LabelState::Running);
    }

    /// Every load that the backend has finished with, in order.
    pub fn loads(&self) -> Vec<Load> {
        self.state.journal().loads.clone()
    }

    /// The most loads that were ever in progress together.
    pub fn most_concurrent_loads(&self) -> usize {
        self.state.behaviour().most_running
    }

    pub fn open_loads(&self) -> usize {
        self.state.behaviour().running
    }
}

impl Deref for DorisDouble {
    type Target = Doris;

    fn deref(&self) -> &Doris {
        &self.client
    }
}

impl Drop for DorisDouble {
    fn drop(&mut self) {
        self.servers.iter().for_each(AbortHandle::abort);
    }
}

fn not_modelled(what: &str) -> Refusal {
    format!("the Doris double does not model {what}")
}
