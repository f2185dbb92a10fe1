//! The ways in which the double can be slow or failing.

use std::{
    collections::{HashMap, VecDeque},
    time::{Duration, Instant},
};

use super::catalog::TableName;

/// What goes wrong with one Stream Load.
#[derive(Clone, Debug, PartialEq)]
pub enum Fault {
    /// `Fail` with this message, and nothing applied.
    Fail(&'static str),
    /// `Fail` although the rows were committed, as when the commit's reply is lost between backend and frontend.
    FailAfterCommit,
    /// `Publish Timeout`, with the rows committed.
    PublishTimeout,
    /// `Label Already Exists` with this `ExistingJobStatus`, and nothing applied.
    LabelExists(&'static str),
    /// `Success` with one row filtered out, and nothing applied.
    FilteredRow,
    /// The connection breaks, and nothing is applied.
    Disconnect,
    /// The connection breaks after the rows were committed.
    DisconnectAfterCommit,
    /// This HTTP status with an HTML body, as from a proxy, and nothing applied.
    Http(u16),
    /// The load is on its way until [`super::DorisDouble::deliver_late_loads`], and then commits.
    Late,
    /// The frontend answers `{"status": "FAILED"}` with this message instead of redirecting.
    FrontendRefusal(&'static str),
}

impl Fault {
    pub const TOO_MANY_VERSIONS: Self =
        Self::Fail("[E-235]failed to init rowset builder. version count: 2001, exceed limit: 2000, tablet: 10086");
    pub const TOO_MANY_TRANSACTIONS: Self = Self::Fail("[E-233]too many transactions: 2001, limit: 2000");
    pub const TOO_MANY_RUNNING: Self = Self::Fail(
        "[ANALYSIS_ERROR]errCode = 2, detailMessage = current running txns on db 10002 is 1000, larger than limit 1000",
    );
    pub const TOO_MANY_SEGMENTS: Self = Self::Fail("[E-238]too many segments in rowset. tablet_id:10086, max:1000");
    pub const OUT_OF_MEMORY: Self = Self::Fail("[MEM_LIMIT_EXCEEDED]Allocator sys memory check failed");
    pub const REPLICAS_UNAVAILABLE: Self = Self::Fail(
        "[ANALYSIS_ERROR]errCode = 2, detailMessage = tablet 10086 alive replica num 0 < load required replica num 1",
    );
    pub const DATA_QUALITY: Self = Self::Fail("[DATA_QUALITY_ERROR]too many filtered rows");
    pub const NO_BACKEND: Self = Self::FrontendRefusal("errCode = 2, detailMessage = No backend available for load");

    pub(super) fn commits(&self) -> bool {
        matches!(self, Self::FailAfterCommit | Self::PublishTimeout | Self::DisconnectAfterCommit | Self::Late)
    }
}

/// What goes wrong with one SQL statement.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StatementFault {
    /// An error with this `detailMessage`, and nothing done.
    Error(&'static str),
    /// The connection breaks, and nothing is done.
    Disconnect,
    /// The connection breaks after the statement has run.
    DisconnectAfter,
}

#[derive(Default)]
pub struct Behaviour {
    /// Each with the text that its statement holds.
    pub statement_faults: Vec<(String, StatementFault)>,
    pub held_statements: usize,
    pub queued: VecDeque<Fault>,
    pub standing: Option<Fault>,
    pub redirect_authority: Option<String>,
    pub latency: Duration,
    pub rate_per_connection: Option<f64>,
    pub total_rate: Option<f64>,
    pub most_bytes: Option<usize>,
    pub running: usize,
    pub most_running: usize,
    busy_until: Option<Instant>,
    /// When each table's latest group commits.
    groups: HashMap<TableName, Instant>,
}

impl Behaviour {
    /// The next fault, if it is one for this side.
    pub fn take_fault(&mut self, at_frontend: bool) -> Option<Fault> {
        let here = |fault: &Fault| matches!(fault, Fault::FrontendRefusal(_)) == at_frontend;
        self.queued.pop_front_if(|fault| here(fault)).or_else(|| self.standing.clone().filter(here))
    }

    pub fn take_statement_fault(&mut self, statement: &str) -> Option<StatementFault> {
        let position = self.statement_faults.iter().position(|(text, _)| statement.contains(text))?;
        Some(self.statement_faults.remove(position).1)
    }

    /// When a load that comes now will commit. The first load opens a group, and the table's interval closes it.
    pub fn join_group(&mut self, table: &TableName, interval: Duration) -> Instant {
        let now = Instant::now();
        let ends = self.groups.entry(table.clone()).or_insert(now);
        if *ends <= now {
            *ends = now + interval;
        }
        *ends
    }

    /// When a load of so many rows, starting now, will be done.
    pub fn schedule(&mut self, rows: usize) -> Instant {
        let now = Instant::now();
        let time_at =
            |rate: Option<f64>| rate.map_or(Duration::ZERO, |rate| Duration::from_secs_f64(rows as f64 / rate));
        let shared = self.total_rate.and(self.busy_until).map_or(now, |busy| busy.max(now)) + time_at(self.total_rate);
        self.busy_until = Some(shared);
        shared.max(now + self.latency + time_at(self.rate_per_connection))
    }
}
