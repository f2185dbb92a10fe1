//! Keeps in the report what the state topic says of the sink: stopped tables, removed targets and refused rows.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use syncline_crds::report::Problem;

use super::{context::LoaderContext, refusal};
use crate::state::{
    Current, Decoded, Entry, FollowUp, Outdated, PendingRecopy, Prepared, Presence, RemovedSource, RoutedTarget,
    Skipped,
};

/// The revisions that the report has.
#[derive(Default)]
pub struct Summary {
    refused: Option<i64>,
    tables: Option<i64>,
    outdated: Option<i64>,
    current: Decoded<Current>,
    recopies: Decoded<PendingRecopy>,
    routed: Decoded<RoutedTarget>,
}

impl Summary {
    pub fn refresh(&mut self, context: &LoaderContext) -> Result<(), Problem> {
        let (state, status) = (&context.state, &context.status);
        if self.refused.replace(state.revision::<FollowUp>().max(state.revision::<RemovedSource>())) != self.refused {
            let keys: usize = refusal::dead_letters(context)?.values().map(HashSet::len).sum();
            status.metrics.dead_letters.set(keys as i64);
            report_held(context)?;
        }
        if self.outdated.replace(state.revision::<Outdated>().max(state.revision::<Prepared>())) != self.outdated {
            report_outdated(context)?;
        }
        let of_reader = state.revision::<Current>().max(state.revision::<RemovedSource>());
        let of_targets = state.revision::<RoutedTarget>().max(state.revision::<Skipped>());
        if self.tables.replace(of_reader.max(of_targets).max(state.revision::<PendingRecopy>())) == self.tables {
            return Ok(());
        }
        let (own, gone) = (format!("{}/", context.name()), state.list::<RemovedSource>("")?);
        let captured = self.current.list(state, "")?.map(|table| &table.origin);
        let captured: BTreeSet<_> =
            captured.filter(|origin| gone.iter().all(|mark| mark.source != origin.source)).collect();
        let mut recopies = Vec::from_iter(self.recopies.list(state, &own)?);
        recopies.retain(|recopy| captured.contains(&recopy.origin));
        // Of a table's problems the last is kept, which is one that stops it if there is any.
        recopies.sort_by_key(|recopy| recopy.is_stopped());
        let stopped: BTreeMap<_, _> =
            recopies.iter().filter_map(|recopy| Some((&recopy.origin, recopy.table_problem()?))).collect();
        let (mut removed, mut rows) = (BTreeSet::new(), 0);
        for target in self.routed.list(state, &own)? {
            if target.presence == Presence::Removed && captured.contains(&target.origin) {
                rows += context.skipped(target)?.iter().map(|skipped| skipped.rows).sum::<u64>();
                removed.insert(target.name.clone());
            }
        }
        status.set_tables(stopped.into_values().collect(), removed.into_iter().collect(), rows);
        Ok(())
    }
}

fn report_outdated(context: &LoaderContext) -> Result<(), Problem> {
    let mut problems = Vec::new();
    for entry in context.entries::<Outdated>()? {
        let table = context.state.get::<Prepared>(&entry.id())?;
        let is_captured = context.state.get::<Current>(&entry.origin.to_string())?.is_some();
        problems.extend(table.filter(|table| is_captured && entry.holds_for(table)).map(|_| entry.problem()));
    }
    context.status.set_outdated(problems);
    Ok(())
}

fn report_held(context: &LoaderContext) -> Result<(), Problem> {
    let (held, mut tables) = (context.held()?, BTreeMap::new());
    for entry in &held {
        let Some((row, problem)) = entry.held_row().zip(entry.held_for.as_ref()) else { continue };
        if context.state.get::<RemovedSource>(&entry.origin.source)?.is_none() {
            tables.entry(&entry.origin).or_insert((problem, HashSet::new())).1.insert(&row.key);
        }
    }
    let problems = tables.iter().map(|(origin, (problem, keys))| {
        let rows = if keys.len() == 1 { "1 row".into() } else { format!("{} rows", keys.len()) };
        let message = format!("table {origin} is out of date in {rows}, which the sink refused: {problem}");
        Problem::new(problem.reason.clone(), message)
    });
    context.status.metrics.held_rows.set(tables.values().map(|(_, keys)| keys.len() as i64).sum());
    context.status.set_held(problems.collect());
    Ok(())
}
