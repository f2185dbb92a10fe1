//! Notices that the store may have lost writes which it had acknowledged, and has every table copied again.
//!
//! Each loader looks for itself, since one that goes on writing to a deposed primary loses its share of another's copy.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use syncline_crds::report::{Problem, Reason};
use tokio_util::sync::CancellationToken;

use super::{context::LoaderContext, status::Component};
use crate::{
    host,
    sink::Failure,
    state::{Current, Incarnations, PendingRecopy, Prepared},
};

pub const LOOK_EVERY: Duration = Duration::from_secs(1);
const CAUSE: &str = "a server of the store has restarted or been replaced, and may have lost writes";

/// It must come before the loader's first write, and goes on in a thread of its own until `end`.
pub fn watch(context: &Arc<LoaderContext>, end: &CancellationToken) -> Result<(), Problem> {
    let mut known = ask(context, end)?;
    if known.is_empty() {
        return Ok(());
    }
    record(context, None, &known)?;
    let (context, end) = (context.clone(), end.clone());
    host::spawn("loader-servers", move || {
        while host::pause(&end, LOOK_EVERY) {
            // The ping reports a store that does not answer.
            let Some(now) = ask(&context, &end).ok().filter(|now| !now.is_empty()) else { continue };
            let outcome = if now == known { Ok(()) } else { record(&context, Some(&known), &now) };
            if outcome.is_ok() {
                known = now;
            }
            if !end.is_cancelled() {
                context.status.set_problem(Component::LostWrites, outcome.err());
            }
        }
    });
    Ok(())
}

fn ask(context: &LoaderContext, end: &CancellationToken) -> Result<BTreeSet<String>, Problem> {
    let answer = host::block_on(end.run_until_cancelled(context.sink.writer.incarnations()));
    answer.unwrap_or(Ok(Vec::new())).map(BTreeSet::from_iter).map_err(Failure::into_problem)
}

/// `known` are the servers that this loader saw last. At its start, the recorded ones stand for those.
fn record(context: &LoaderContext, known: Option<&BTreeSet<String>>, now: &BTreeSet<String>) -> Result<(), Problem> {
    context.state.sync()?;
    let recorded = context.state.get::<Incarnations>(context.name())?.map(|entry| entry.ids).unwrap_or_default();
    if !known.unwrap_or(&recorded).is_subset(now) {
        let (captured, mut tables) = (context.state.list::<Current>("")?, context.entries::<Prepared>()?);
        let captured = BTreeSet::from_iter(captured.into_iter().map(|table| table.origin));
        tables.retain(|table| !table.retired && captured.contains(&table.origin));
        let problem = Problem::new(Reason::WritesLost, CAUSE);
        // Before the new servers are recorded, after which nothing would show the loss.
        context.record_all(tables.iter().map(|table| PendingRecopy::after(context.name(), &table.origin, &problem)))?;
        context.status.warn(Reason::WritesLost, format!("{CAUSE}, so its tables are copied again"));
    }
    if recorded == *now {
        return Ok(());
    }
    context.record_all([Incarnations { sink: context.name().into(), ids: now.clone() }])
}
