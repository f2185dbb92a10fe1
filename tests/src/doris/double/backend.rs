//! The backend's side of Stream Load: labels, faults, pacing and the reply.

use std::{io, sync::Arc};

use axum::{
    Json, Router,
    body::{Body, Bytes},
    extract::{self, Path},
    http::{HeaderMap, StatusCode},
    response::{Html, IntoResponse, Response},
    routing::put,
};
use serde_json::json;

use super::{
    Fault, Load, Refusal, State,
    catalog::LabelState,
    load::{self, Counts},
    serve::{ACCESS_DENIED, authorised, header},
    value::MOST_STRING_BYTES,
};

pub fn routes() -> Router<Arc<State>> {
    Router::new().route("/api/{database}/{table}/_stream_load", put(stream_load))
}

struct Request {
    database: String,
    table: String,
    label: String,
    headers: HeaderMap,
    body: Bytes,
}

enum Ending {
    Committed(Counts),
    Failed(Refusal),
    BadRows(Counts),
    LabelExists(&'static str),
}

async fn stream_load(
    extract::State(state): extract::State<Arc<State>>,
    Path((database, table)): Path<(String, String)>,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let label = header(&headers, "label").map_or_else(|| uuid::Uuid::new_v4().to_string(), str::to_owned);
    let request = Request { database, table, label, headers, body };
    // In a task of its own, because Doris goes on with a load whose client has gone.
    tokio::spawn(async move { run(&state, &request).await }).await.expect("a load does not panic")
}

async fn run(state: &State, request: &Request) -> Response {
    let fault = state.behaviour().take_fault(false);
    if fault == Some(Fault::Late) {
        let _ = state.delivered.subscribe().wait_for(|delivered| *delivered).await;
    }
    let rows = load::lines(&request.body).count();
    let ending = match &fault {
        Some(Fault::Fail(message)) => Ending::Failed((*message).to_owned()),
        Some(Fault::LabelExists(status)) => Ending::LabelExists(status),
        Some(fault) if !fault.commits() => Ending::Failed("injected".to_owned()),
        _ => transact(state, request, rows).await,
    };
    let committed = matches!(ending, Ending::Committed(_));
    let (table, label) = (request.table.clone(), request.label.clone());
    state.loads().push(Load {
        table,
        label,
        rows,
        bytes: request.body.len(),
        committed,
        headers: request.headers.clone(),
    });

    match fault {
        Some(Fault::Disconnect | Fault::DisconnectAfterCommit) => {
            Body::from_stream(futures::stream::iter([Err::<Bytes, _>(io::Error::other("injected"))])).into_response()
        }
        Some(Fault::Http(status)) => {
            (StatusCode::from_u16(status).expect("a valid status"), Html("<html>Unavailable</html>")).into_response()
        }
        Some(Fault::FilteredRow) => {
            reply(state, request, Ending::Committed(Counts { total: rows, filtered: 1, first_error: None }), "Success")
        }
        Some(Fault::FailAfterCommit) if committed => {
            let message = "[THRIFT_RPC_ERROR]failed to call frontend service, reason: THRIFT_EAGAIN (timed out)";
            reply(state, request, Ending::Failed(message.to_owned()), "Success")
        }
        Some(Fault::PublishTimeout) => reply(state, request, ending, "Publish Timeout"),
        _ => reply(state, request, ending, "Success"),
    }
}

async fn transact(state: &State, request: &Request, rows: usize) -> Ending {
    if let Err(ending) = begin(state, request) {
        return ending;
    }
    let done_at = {
        let mut behaviour = state.behaviour();
        behaviour.running += 1;
        behaviour.most_running = behaviour.most_running.max(behaviour.running);
        behaviour.schedule(rows)
    };
    tokio::time::sleep_until(done_at.into()).await;
    let _ = state.holding.subscribe().wait_for(|holding| !holding).await;
    let ending = tokio::task::block_in_place(|| commit(state, request)).unwrap_or_else(Ending::Failed);
    state.behaviour().running -= 1;
    ending
}

/// Claims the label.
fn begin(state: &State, Request { database, table, label, headers, body }: &Request) -> Result<(), Ending> {
    let fail = |message: String| Err(Ending::Failed(message));
    if !authorised(headers) {
        return fail(format!("[NOT_AUTHORIZED]{ACCESS_DENIED}"));
    }
    if state.behaviour().most_bytes.is_some_and(|most| body.len() > most) {
        return fail(format!("[EXCEEDED_LIMIT]body size {} exceed BE's conf `streaming_load_max_mb`", body.len()));
    }
    let allowed = |c: char| c.is_ascii_alphanumeric() || "-_:".contains(c);
    if !(1..=128).contains(&label.len()) || !label.chars().all(allowed) {
        return fail(format!("[ANALYSIS_ERROR]Label format error. regex: ^[-_A-Za-z0-9:]{{1,128}}$, label: {label}"));
    }
    let mut catalog = state.catalog();
    let analysis = |refusal| Ending::Failed(format!("[ANALYSIS_ERROR]TStatus: {refusal}"));
    catalog.table(database, table).map_err(analysis)?;
    let labels = &mut catalog.database(database).map_err(analysis)?.labels;
    match labels.get(label) {
        Some(LabelState::Running) => Err(Ending::LabelExists("RUNNING")),
        Some(LabelState::Visible) => Err(Ending::LabelExists("FINISHED")),
        Some(LabelState::Aborted) | None => {
            labels.insert(label.clone(), LabelState::Running);
            Ok(())
        }
    }
}

fn commit(state: &State, request: &Request) -> Result<Ending, Refusal> {
    let mut catalog = state.catalog();
    let most_string_bytes = catalog.most_string_bytes.unwrap_or(MOST_STRING_BYTES);
    let table = catalog.table(&request.database, &request.table);
    let loaded = table.and_then(|table| load::apply(table, &request.headers, &request.body, most_string_bytes));
    let label_state = if matches!(loaded, Ok((_, true))) { LabelState::Visible } else { LabelState::Aborted };
    catalog.database(&request.database)?.labels.insert(request.label.clone(), label_state);
    loaded.map(|(counts, applied)| if applied { Ending::Committed(counts) } else { Ending::BadRows(counts) })
}

fn reply(state: &State, request: &Request, ending: Ending, committed_status: &str) -> Response {
    let mut reply = json!({
        "TxnId": state.loads().len(), "Label": request.label, "Comment": "", "TwoPhaseCommit": "false",
        "NumberUnselectedRows": 0, "LoadBytes": request.body.len(), "LoadTimeMs": 1, "BeginTxnTimeMs": 0,
        "StreamLoadPutTimeMs": 0, "ReadDataTimeMs": 0, "WriteDataTimeMs": 1, "ReceiveDataTimeMs": 0,
        "CommitAndPublishTimeMs": 0,
    });
    let (status, message, counts) = match ending {
        Ending::Committed(counts) => (committed_status, "OK".to_owned(), counts),
        Ending::Failed(message) => ("Fail", message, Counts::default()),
        Ending::BadRows(counts) => {
            reply["ErrorURL"] = format!("{}/api/_load_error_log?file=error_log", state.backend_url).into();
            reply["FirstErrorMsg"] = counts.first_error.clone().into();
            ("Fail", "[DATA_QUALITY_ERROR]too many filtered rows".to_owned(), counts)
        }
        Ending::LabelExists(existing) => {
            reply["ExistingJobStatus"] = existing.into();
            let message = format!("[LABEL_ALREADY_EXISTS]Label [{}] has already been used", request.label);
            ("Label Already Exists", message, Counts::default())
        }
    };
    reply["Status"] = status.into();
    reply["Message"] = message.into();
    reply["NumberTotalRows"] = counts.total.into();
    reply["NumberLoadedRows"] = counts.total.saturating_sub(counts.filtered).into();
    reply["NumberFilteredRows"] = counts.filtered.into();
    Json(reply).into_response()
}
