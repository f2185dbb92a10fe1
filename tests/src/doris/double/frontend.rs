//! A frontend's HTTP API. Failures are HTTP 200, as in Doris (`RestApiExceptionHandler.java`).

use std::{collections::HashMap, net::SocketAddr, sync::Arc};

use axum::{
    Extension, Json, Router,
    body::Bytes,
    extract::{self, Path, Query, Request},
    http::{HeaderMap, Uri},
    middleware::{self, Next},
    response::{IntoResponse, Redirect, Response},
    routing::{get, post, put},
};
use serde::{Deserialize, Serialize};
use serde_json::{json, value::RawValue};

use super::{
    Fault, Refusal, State,
    accounts::{Account, CLIENT_HOST, COMPUTE_GROUP, Privilege},
    catalog::{LabelState, Wording, refusal},
    frontends::{Entrance, Frontends},
    group_commit::Mode,
    serve::{broken_connection, header},
    sql::{Answer, Field, Session},
    statements,
    value::Type,
};

type Shared = extract::State<Arc<State>>;

/// The frontend that took the request.
#[derive(Clone, Copy)]
struct Taker(usize);

pub fn routes(state: Arc<State>, entrance: Entrance) -> Router {
    Router::new()
        .route("/api/{database}/{table}/_stream_load", put(redirect))
        .route("/api/{database}/get_load_state", get(load_state))
        .route("/api/query/default_cluster/{database}", post(query))
        .route("/api/health", get(health))
        .layer(middleware::from_fn_with_state((state.clone(), Arc::new(entrance)), admit))
        .with_state(state)
}

async fn admit(
    extract::State((state, entrance)): extract::State<(Arc<State>, Arc<Entrance>)>,
    mut request: Request,
    next: Next,
) -> Response {
    let Some(frontend) = state.frontends.pick(&entrance) else { return broken_connection() };
    request.extensions_mut().insert(Taker(frontend));
    let is_open = request.uri().path() == "/api/health" && !state.settings.enable_all_http_auth;
    match state.log_in(request.headers(), CLIENT_HOST) {
        Ok(account) => drop(request.extensions_mut().insert(account)),
        Err(_) if is_open => {}
        Err(refusal) => return envelope(401, "Unauthorized", refusal),
    }
    next.run(request).await
}

fn envelope(code: i32, msg: &str, data: impl Serialize) -> Response {
    #[derive(Serialize)]
    struct Envelope<'a, T> {
        msg: &'a str,
        code: i32,
        data: T,
        count: u32,
    }
    Json(Envelope { msg, code, data, count: 0 }).into_response()
}

/// `HealthAction.java`.
async fn health(state: Shared) -> Response {
    let (total, online) = (state.settings.backends, state.catalog().live_backends);
    envelope(0, "success", json!({"total_backend_num": total, "online_backend_num": online}))
}

/// The new address holds the client's password, and keeps the scheme although a backend has no TLS
/// (`RestBaseController.java`).
async fn redirect(
    state: Shared,
    Extension(account): Extension<Account>,
    Path((database, table)): Path<(String, String)>,
    uri: Uri,
    headers: HeaderMap,
    _body: Bytes,
) -> Response {
    state.journal().redirects.push(headers.clone());
    match choose_backend(&state, &account, &database, &table, &headers) {
        Ok(authority) => {
            let (user, password) = (&account.identity.name, &account.password);
            let scheme = state.settings.scheme();
            Redirect::temporary(&format!("{scheme}://{user}:{password}@{authority}{}?", uri.path())).into_response()
        }
        Err(refusal) => Json(json!({"status": "FAILED", "msg": refusal})).into_response(),
    }
}

/// `LoadAction.java`.
fn choose_backend(
    state: &State,
    account: &Account,
    database: &str,
    table: &str,
    headers: &HeaderMap,
) -> Result<String, Refusal> {
    let mode = Mode::of_header(state.settings.release, headers)
        .map_err(|_| "Header `group_commit` can only be `sync_mode`, `async_mode` or `off_mode`.")?;
    if header(headers, "expect").is_none() {
        return Err("There is no 100-continue header".into());
    }
    let (name, catalog) = (state.table_name(database, table), state.catalog());
    account.require(Privilege::Load, &name)?;
    if mode.is_some_and(|mode| mode != Mode::Off) {
        catalog.databases.tables(database, Wording::Load).map_err(|_| "Database not found.")?;
        catalog.databases.table(&name, Wording::Load).map_err(|_| "OlapTable not found.")?;
    }
    let group = header(headers, "cloud_cluster").filter(|_| state.settings.decoupled);
    if state.settings.decoupled && group.is_none() && account.require_compute_group().is_err() {
        return Err(refusal("No cloud cluster name selected."));
    }
    let has_backend = catalog.live_backends > 0 && group.is_none_or(|group| group == COMPUTE_GROUP);
    drop(catalog);
    let mut behaviour = state.behaviour();
    match if has_backend { behaviour.take_fault(true) } else { Some(Fault::NO_BACKEND) } {
        Some(Fault::FrontendRefusal(message)) => Err(message.into()),
        _ => Ok(behaviour.redirect_authority.clone().unwrap_or_else(|| state.backend.to_string())),
    }
}

/// `GetStreamLoadState.java`. The released Syncline asks for it.
async fn load_state(
    state: Shared,
    Extension(Taker(frontend)): Extension<Taker>,
    Path(database): Path<String>,
    uri: Uri,
    query: Query<HashMap<String, String>>,
) -> Response {
    if let Some(master) = state.frontends.master_of(frontend) {
        let master = SocketAddr::new(Frontends::host(master), state.http_port);
        return Redirect::temporary(&format!("{}://{master}{uri}", state.settings.scheme())).into_response();
    }
    let Some(label) = query.get("label") else { return envelope(403, "Bad Request", "No label selected") };
    let catalog = state.catalog();
    if let Err(refusal) = catalog.databases.tables(&database, Wording::Load) {
        return envelope(1, "Error", refusal);
    }
    let label_state = match catalog.labels.get(&(database, label.clone())) {
        Some(LabelState::Running) => "PREPARE",
        Some(LabelState::Visible) => "VISIBLE",
        Some(LabelState::Aborted) => "ABORTED",
        // `CloudGlobalTransactionMgr.java`.
        None if state.settings.decoupled => {
            return envelope(1, "Error", "getLabelState failed, errMsg:label not found");
        }
        None => "UNKNOWN",
    };
    envelope(0, "success", label_state)
}

/// `StmtExecutionAction.java` and `StatementSubmitter.java`. The released Syncline sends its SQL here.
async fn query(
    state: Shared,
    Extension(Taker(frontend)): Extension<Taker>,
    Extension(account): Extension<Account>,
    Path(database): Path<String>,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    #[derive(Deserialize)]
    struct Statement {
        stmt: String,
        limit: Option<usize>,
    }
    const DEFAULT_ROW_LIMIT: usize = 1000;
    const WORKERS: usize = 2;
    if let (true, Err(refusal)) = (state.settings.enable_all_http_auth, account.require_admin()) {
        return envelope(401, "Unauthorized", refusal);
    }
    let Ok(Statement { stmt, limit }) = serde_json::from_slice(&body) else {
        return envelope(403, "Bad Request", "Missing statement request body");
    };
    // Only a statement that is held takes any time.
    if state.behaviour().held_statements >= WORKERS {
        return envelope(500, "Internal Error", "Task rejected from the pool SQL submitter");
    }
    // The frontend logs in anew, to itself.
    let session = state.log_in(&headers, "127.0.0.1");
    let result = match session.and_then(|account| Session::open(&state, frontend, account.identity, &database)) {
        Ok(session) => statements::run(&state, &session, &stmt).await,
        Err(refusal) => Some(Err(refusal)),
    };
    match result {
        Some(Ok(Answer::Done)) => envelope(0, "success", json!({"type": "exec_status"})),
        Some(Ok(Answer::Rows { fields, rows })) => {
            result_set(&fields, &rows[..rows.len().min(limit.unwrap_or(DEFAULT_ROW_LIMIT))])
        }
        Some(Err(refusal)) => envelope(1, "Error", format!("Failed to execute sql: java.sql.SQLException: {refusal}")),
        None => broken_connection(),
    }
}

/// A number keeps its own digits.
fn result_set(fields: &[Field], rows: &[Vec<Option<String>>]) -> Response {
    #[derive(Serialize)]
    struct ResultSet {
        r#type: &'static str,
        meta: Vec<serde_json::Value>,
        data: Vec<Vec<Box<RawValue>>>,
    }
    let cell = |(text, field): (&Option<String>, &Field)| {
        let is_number = matches!(field.data_type, Type::Integer(_) | Type::Float | Type::Double | Type::Decimal { .. });
        let json = text.clone().filter(|_| is_number).unwrap_or_else(|| json!(text).to_string());
        RawValue::from_string(json).expect("a number is JSON")
    };
    let meta =
        fields.iter().map(|field| json!({"name": field.name, "type": field.data_type.primitive_name()})).collect();
    let data = rows.iter().map(|row| row.iter().zip(fields).map(cell).collect()).collect();
    envelope(0, "success", ResultSet { r#type: "result_set", meta, data })
}
