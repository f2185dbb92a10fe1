//! A sink's connection, privileges and existing targets.

use syncline_crds::report::Problem;

use super::Findings;
use crate::{
    config::Config,
    log::state::Epoch,
    sink::{self, Failure, Mapper, Sink, SinkEpoch, Standing, Target, Tuning},
    transform::HashKey,
};

pub(super) async fn check_sink(
    config: &Config,
    spec: &syncline_crds::Sink,
    epochs: &[Epoch],
    findings: &mut Findings,
) -> Result<(), Failure> {
    let sink = sink::open(config, spec)?;
    sink.ping().await?;
    findings.problems = sink.check(&config.pipeline).await?;
    if !findings.problems.is_empty() {
        return Ok(());
    }
    for epoch in epochs.iter().map(|epoch| SinkEpoch::new(epoch.clone(), spec)).filter(|it| !it.layout.skipped) {
        let about = |text: &str| format!("table {}: {text}", epoch.origin);
        match check_target(config, &*sink, &Target::new(&*sink, &epoch)).await {
            Ok(notes) => findings.notes.extend(notes.iter().map(|note| about(note))),
            Err(Failure::Refused(cause)) => findings.problems.push(Problem::stalled("SinkRefused", about(&cause))),
            Err(failure) => return Err(failure),
        }
    }
    for Tuning { changes, obstacles, .. } in sink::options::review(&*sink, spec, epochs).await? {
        findings.notes.extend(changes.iter().map(|change| format!("Syncline will {change}")));
        findings.problems.extend(obstacles.into_iter().map(|cause| Problem::stalled("OptionsNotApplied", cause)));
    }
    Ok(())
}

async fn check_target(config: &Config, sink: &dyn Sink, target: &Target) -> Result<Vec<String>, Failure> {
    Mapper::new(sink, &target.epoch, &target.traits, HashKey::of(config).ok()).map_err(Failure::Refused)?;
    if target.epoch.is_routed() || sink.survey(target).await? == Standing::Missing {
        return Ok(Vec::new());
    }
    sink.review(target).await
}
