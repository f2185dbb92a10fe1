//! `kubectl syncline recopy`. Only the readers know which tables there are, so it waits for their answer.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use kube::Api;
use kube::runtime::wait::await_condition;
use syncline_crds::{NameCase, Recopy, SyncPipeline, TablePattern};

use super::output::print;
use super::pipeline::{append, edit, get};
use crate::requests::RECOPY;

/// A request restarts the readers, which takes seconds.
const PATIENCE: Duration = Duration::from_secs(120);

#[derive(Debug, PartialEq)]
enum Answer {
    Taken,
    Unmatched(String),
}

pub(super) async fn ask(api: &Api<SyncPipeline>, name: &str, recopy: &Recopy) -> anyhow::Result<()> {
    let (pipeline, id) = (get(api, name).await?, &recopy.id);
    check(&pipeline, recopy)?;
    append(api, name, RECOPY, std::slice::from_ref(recopy)).await?;
    if !recopy.tables.is_empty() {
        let is_answered = |pipeline: Option<&SyncPipeline>| {
            pipeline.is_none_or(|pipeline| pipeline.spec.suspend || answer(pipeline, id).is_some())
        };
        // The pipeline is read once more below, whatever ended the wait.
        let _ = tokio::time::timeout(PATIENCE, await_condition(api.clone(), name, is_answered)).await;
        match answer(&get(api, name).await?, id) {
            Some(Answer::Taken) => {}
            Some(Answer::Unmatched(pattern)) => {
                edit(api, name, RECOPY, |list: &mut Vec<Recopy>| list.retain(|asked| asked.id != *id)).await?;
                bail!(
                    "`{pattern}` matches no table that the pipeline captures, so nothing is copied: check its spelling"
                );
            }
            None => print("not every reader is running, so the tables' names are not checked yet\n")?,
        }
    }
    print(&format!("asked for the re-copy {id}; follow it with `kubectl syncline status {name}`\n"))
}

fn check(pipeline: &SyncPipeline, recopy: &Recopy) -> anyhow::Result<()> {
    for pattern in recopy.patterns() {
        if let Some(mistake) = pattern.mistake() {
            bail!(mistake);
        }
        ensure!(
            !pattern.looks_like_regex(),
            "the only wildcard in `{}` is *: for a regular expression, add --regex",
            pattern.text
        );
    }
    for table in recopy.tables.iter().filter(|_| !recopy.regex) {
        let pattern = TablePattern::parse(table).with_context(|| format!("write `{table}` as database.table"))?;
        let is_captured = |case| pipeline.spec.entry(case, pattern.database, pattern.table).is_some();
        let may_be_captured = table.contains('*') || is_captured(NameCase::Exact) || is_captured(NameCase::Folded);
        ensure!(may_be_captured, "the pipeline does not capture {table}: name one of spec.tables");
    }
    let known: Vec<_> = pipeline.spec.sinks.iter().map(|sink| sink.name.as_str()).collect();
    for sink in &recopy.sinks {
        ensure!(known.contains(&sink.as_str()), "there is no sink `{sink}`: the pipeline has {}", known.join(", "));
    }
    Ok(())
}

fn answer(pipeline: &SyncPipeline, id: &str) -> Option<Answer> {
    let sources = &pipeline.status.as_ref()?.sources;
    let mut unmatched = sources.iter().flat_map(|source| &source.unmatched_recopies);
    let is_taken = !sources.is_empty() && sources.iter().all(|source| source.recopies.iter().any(|taken| taken == id));
    let pattern = unmatched.find_map(|text| text.strip_prefix(id)?.strip_prefix(' '));
    pattern.map(|pattern| Answer::Unmatched(pattern.into())).or(is_taken.then_some(Answer::Taken))
}
