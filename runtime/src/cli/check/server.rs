//! A source server's settings and privileges.

use std::time::Duration;

use syncline_crds::report::Problem;

use super::Findings;
use crate::{
    config::Config,
    source::{replica, start::StartFrom},
    survey::Survey,
};

/// With less, an outage over a weekend costs a re-copy.
const ENOUGH_RETENTION: Duration = Duration::from_secs(3 * 24 * 3600);

pub(super) fn check_server(config: &Config, survey: &mut Survey<'_>, findings: &mut Findings) -> Result<(), Problem> {
    let start_from: StartFrom = survey.source.start_from.parse()?;
    let (server, connection) = (survey.catalog.server.clone(), survey.catalog.connection()?);
    findings.problems = server.problems(connection)?;
    if findings.problems.is_empty() {
        findings.problems.extend(start_from.resolve(&server, connection).err());
        let channels = replica::channels(connection).map_err(|error| server.explain(error))?;
        findings.problems.extend(server.replication_problem(&channels));
    }
    findings.problems.extend(server.snapshot_replica(config, survey.source).err());
    if !server.uses_gtids {
        findings.notes.push("GTIDs are off, so the pipeline can't follow a failover without a re-copy".into());
    }
    if let Some(seconds) = server.binlog_retention(connection).filter(|it| *it < ENOUGH_RETENTION.as_secs()) {
        let (hours, fix) = (seconds / 3600, server.provider.retention_fix());
        findings.notes.push(format!("binlogs are kept for {hours} hours, so a longer stop costs a re-copy: {fix}"));
    }
    Ok(())
}
