//! For `syncline check` and `syncline plan`: what the manifest's options would do to the targets that exist.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Failure, Sink, SinkEpoch, Standing, Target, Tuning};
use crate::{config::Config, log::state::Epoch};

/// By target. It changes nothing.
pub async fn review(sink: &dyn Sink, spec: &syncline_crds::Sink, epochs: &[Epoch]) -> Result<Vec<Tuning>, Failure> {
    let mut epochs: Vec<_> = epochs.iter().map(|epoch| SinkEpoch::new(epoch.clone(), spec)).collect();
    epochs.retain(|epoch| !epoch.layout.skipped && !epoch.is_routed());
    // Of a merged target's tables, the first counts, so it is put in last.
    epochs.sort_by(|a, b| b.origin.cmp(&a.origin));
    let targets: BTreeMap<_, _> = epochs.iter().map(|epoch| (&epoch.target, Target::new(sink, epoch))).collect();
    let mut found = Vec::new();
    for target in targets.values() {
        match sink.survey(target).await {
            Err(Failure::Unavailable(problem)) => return Err(problem.into()),
            Ok(Standing::Missing) | Err(_) => {}
            Ok(_) => found.push(sink.tune(target, false).await?),
        }
    }
    Ok(found)
}

fn options(sink: &syncline_crds::Sink) -> Value {
    let own = sink.tables.iter().filter(|entry| entry.index.is_some() || entry.table.is_some());
    json!([
        sink.elasticsearch.as_ref().map(|it| &it.index),
        sink.doris.as_ref().map(|it| &it.table),
        sink.redis.as_ref().map(|it| it.ttl),
        own.collect::<Vec<_>>(),
    ])
}

/// The lines of a plan, for the sinks whose options the edit changes.
pub async fn plan(new: &Config, old: &Config, epochs: &[Epoch]) -> Vec<String> {
    let mut lines = Vec::new();
    for spec in &new.pipeline.spec.sinks {
        let name = &spec.name;
        if old.pipeline.spec.sinks.iter().all(|old| old.name != *name || options(old) == options(spec)) {
            continue;
        }
        match async { review(&*super::open(new, spec)?, spec, epochs).await }.await {
            Err(failure) => {
                lines.push(format!("unknown: the targets of sink {name}, since {}", failure.into_problem()))
            }
            Ok(tunings) => {
                for Tuning { changes, obstacles, needs_copy } in tunings {
                    let copy = if needs_copy { ", and copy its rows again" } else { "" };
                    lines.extend(
                        (!changes.is_empty()).then(|| format!("change: sink {name} will {}{copy}", changes.join(", "))),
                    );
                    lines.extend(obstacles.iter().map(|cause| format!("refused: sink {name}: {cause}")));
                }
            }
        }
    }
    lines
}
