//! `syncline plan`: says what an edit will do, and does none of it.

use std::{collections::BTreeMap, process::ExitCode};

use syncline_crds::{Source, SyncPipeline, report::Problem, view};

use crate::{
    config::Config,
    log::Broker,
    reader::{Capture, topics},
    source::TableName,
    survey::Survey,
    transform::digest,
};

pub fn plan(new: &Config, old: &Config) -> ExitCode {
    let described = Broker::new(old).and_then(|broker| broker.describe(&old.pipeline.topic()));
    let partitions = described.as_ref().ok().and_then(|topic| Some(topic.as_ref()?.partitions));
    let refused: Vec<_> =
        new.pipeline.validate().into_iter().chain(new.pipeline.validate_edit(&old.pipeline, partitions)).collect();
    if !refused.is_empty() {
        refused.iter().for_each(|rule| println!("refused: {rule}"));
        return ExitCode::FAILURE;
    }
    let mut lines = pods(&new.pipeline, &old.pipeline);
    lines.extend(described.err().map(|problem| format!("unknown: the topic's partitions, since {problem}")));
    match topics::plan(new) {
        Ok(review) => {
            lines.extend(review.changes.iter().map(|change| format!("change: {change}")));
            lines.extend(review.problems.iter().map(|problem| format!("refused: {problem}")));
        }
        Err(problem) => lines.push(format!("unknown: the topics' settings, since {problem}")),
    }
    for source in &new.pipeline.spec.sources {
        if let Err(problem) = tables(new, old, source, &mut lines) {
            lines.push(format!("unknown: the tables of source {}, since {problem}", source.name));
        }
    }
    if lines.is_empty() {
        println!("No pod restarts, and no table is copied.");
    }
    lines.iter().for_each(|line| println!("{line}"));
    if lines.iter().any(|line| line.starts_with("refused")) { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}

fn pods(new: &SyncPipeline, old: &SyncPipeline) -> Vec<String> {
    // A pod restarts when the part of the manifest that it is given changes, or its own settings do.
    let running = |pipeline: &SyncPipeline| -> BTreeMap<_, _> {
        let spec = &pipeline.spec;
        let readers = spec.sources.iter().map(|source| {
            let before =
                old.spec.sources.iter().find(|it| it.name == source.name).map(|it| view::reader(old, it, None));
            (
                format!("the reader of source {}", source.name),
                (view::reader(pipeline, source, before.as_deref()), source.reader.pod.clone()),
            )
        });
        let loaders = spec.sinks.iter().filter(|sink| !sink.suspend);
        let loaders = loaders.map(|sink| {
            (format!("the loaders of sink {}", sink.name), (view::loader(pipeline, sink), sink.loader.pod.clone()))
        });
        readers.chain(loaders).filter(|_| !spec.suspend).collect()
    };
    let (after, before) = (running(new), running(old));
    let changed = after.iter().filter_map(|(pods, given)| match before.get(pods) {
        None => Some(format!("start: {pods}")),
        Some(earlier) => (earlier != given).then(|| format!("restart: {pods}")),
    });
    let stopped = before.keys().filter(|pods| !after.contains_key(*pods)).map(|pods| format!("stop: {pods}"));
    let scaled = new.spec.sinks.iter().filter(|sink| {
        let bounds = |it: &syncline_crds::Sink| (it.loader.replicas, it.loader.autoscaling.clone());
        old.spec.sinks.iter().any(|it| it.name == sink.name && bounds(it) != bounds(sink))
    });
    let scaled =
        scaled.map(|sink| format!("scale: the loaders of sink {}, up to {}", sink.name, sink.loader.most_replicas()));
    changed.chain(stopped).chain(scaled).collect()
}

fn tables(new: &Config, old: &Config, source: &Source, lines: &mut Vec<String>) -> Result<(), Problem> {
    let mut survey = Survey::new(new, source)?;
    let was_read = old.pipeline.spec.sources.iter().any(|it| it.name == source.name);
    for name in survey.catalog.tables()? {
        let origin = name.at(&source.name);
        let before = Capture(&old.pipeline.spec).entry(&name).filter(|_| was_read);
        let table = match survey.table(&name)? {
            Some(Ok(table)) => table,
            Some(Err(problem)) => {
                lines.push(format!("refused: {problem}"));
                continue;
            }
            None => {
                lines.extend(before.map(|_| format!("leave: table {origin}, whose targets stay as they are")));
                continue;
            }
        };
        let for_all = match before {
            None => Some("it is newly captured"),
            Some(it) if it.target(&name.database, &name.table) != table.epoch.target => Some("its target changes"),
            Some(it) if it.key != table.entry.key => Some("its key changes"),
            Some(it) => (digest(old, it) != digest(new, table.entry)).then_some("its transform changes"),
        };
        for sink in &new.pipeline.spec.sinks {
            if let Some(reason) = reason_to_copy(new, old, sink, &name, for_all)? {
                let rows = survey.catalog.estimated_rows(&name)?;
                lines.push(format!("copy: table {origin} into sink {}, about {rows} rows, since {reason}", sink.name));
            }
        }
    }
    Ok(())
}

fn reason_to_copy(
    new: &Config,
    old: &Config,
    sink: &syncline_crds::Sink,
    name: &TableName,
    for_all: Option<&'static str>,
) -> Result<Option<&'static str>, Problem> {
    let layout = |config| Capture::layouts(config, name).map(|mut all| all.remove(&sink.name).unwrap_or_default());
    let is_asked = new.pipeline.spec.recopy.iter().any(|it| {
        let is_named = |pattern: &String| {
            syncline_crds::TablePattern::parse(pattern).is_some_and(|it| it.matches(&name.database, &name.table))
        };
        !it.dead_letters
            && old.pipeline.spec.recopy.iter().all(|done| done.id != it.id)
            && (it.sinks.is_empty() || it.sinks.contains(&sink.name))
            && (it.tables.is_empty() || it.tables.iter().any(is_named))
    });
    Ok(match layout(new)? {
        layout if layout.skipped => None,
        _ if for_all.is_some() => for_all,
        _ if old.pipeline.spec.sinks.iter().all(|it| it.name != sink.name) => Some("the sink is new"),
        after if after != layout(old)? => Some("the sink lays it out differently"),
        _ => is_asked.then_some("spec.recopy asks for it"),
    })
}
