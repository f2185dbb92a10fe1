//! What the binlog does not show: whether a replica keeps up with its own source, and how long the binlog is kept.

use std::time::{Duration, Instant};

use syncline_crds::report::Problem;

use super::Session;
use crate::{reader::set_problem, source::replica};

const ASK_REPLICA_EVERY: Duration = Duration::from_secs(2);
/// Any other server may become a replica, or have its retention changed.
const ASK_EVERY: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Upstream {
    pub problem: Option<Problem>,
    pub seconds_behind: u64,
    pub binlog_retention: Option<u64>,
    next: Option<Instant>,
}

impl Session<'_> {
    pub(super) fn look_upstream(&mut self) -> Result<(), Problem> {
        if self.upstream.next.is_some_and(|at| Instant::now() < at) || self.is_finished() {
            return Ok(());
        }
        let (connection, upstream) = (self.catalog.connection()?, &mut self.upstream);
        let channels = replica::channels(connection).map_err(|error| self.server.explain(error))?;
        set_problem(&mut upstream.problem, self.server.replication_problem(&channels));
        upstream.seconds_behind = channels.iter().map(|channel| channel.seconds_behind).max().unwrap_or(0);
        upstream.binlog_retention = self.server.binlog_retention(connection);
        upstream.next = Some(Instant::now() + if channels.is_empty() { ASK_EVERY } else { ASK_REPLICA_EVERY });
        Ok(())
    }
}
