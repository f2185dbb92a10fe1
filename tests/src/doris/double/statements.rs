//! What befalls a statement on its way to the catalog: it is logged, and may be held or made to fail.

use std::sync::Arc;

use super::{
    Refusal, State, StatementFault,
    catalog::refusal,
    sql::{self, Answer, Session},
};
use crate::doris::TEST_COMMENT;

/// `None` if the connection breaks. The statement has a task of its own, since it goes on when its client has left.
pub async fn run(state: &Arc<State>, session: &Session, statement: &str) -> Option<Result<Answer, Refusal>> {
    let (state, session, statement) = (state.clone(), session.clone(), statement.to_owned());
    let task = async move {
        match statement.strip_prefix(TEST_COMMENT) {
            Some(statement) => Some(execute(&state, &Session { is_a_test: true, ..session }, statement)),
            None => run_for_client(&state, &session, &statement).await,
        }
    };
    tokio::spawn(task).await.expect("a statement does not panic")
}

async fn run_for_client(state: &State, session: &Session, statement: &str) -> Option<Result<Answer, Refusal>> {
    state.journal().statements.push(statement.to_owned());
    let fault = state.behaviour().take_statement_fault(statement);
    match fault {
        Some(StatementFault::Error(detail)) => return Some(Err(refusal(detail))),
        Some(StatementFault::Disconnect) => return None,
        Some(StatementFault::DisconnectAfter) | None => {}
    }
    let is_held = |text: &Option<String>| text.as_ref().is_some_and(|text| statement.contains(text));
    if is_held(&state.held_text.borrow()) {
        state.behaviour().held_statements += 1;
        let _ = state.held_text.subscribe().wait_for(|text| !is_held(text)).await;
        state.behaviour().held_statements -= 1;
    }
    let result = execute(state, session, statement);
    if let Ok(Answer::Rows { rows, .. }) = &result {
        let (bytes, mut journal) = (rows.iter().flatten().flatten().map(String::len).sum(), state.journal());
        journal.largest_result_bytes = journal.largest_result_bytes.max(bytes);
    }
    fault.is_none().then_some(result)
}

fn execute(state: &State, session: &Session, statement: &str) -> Result<Answer, Refusal> {
    let follower = state.frontends.master_of(session.frontend).map(|_| session.frontend);
    tokio::task::block_in_place(|| sql::execute(&mut state.catalog(), session, follower, statement))
}
