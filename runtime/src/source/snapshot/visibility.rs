//! Waits until a SELECT can see what the reader has already passed in the binlog.
//!
//! MySQL logs a commit before it makes it visible. A copy that read in between would miss the row, or put an older
//! image after the newer one.

use std::collections::HashSet;

use mysql::prelude::Queryable;

use super::{Failure, Reading};
use crate::source::{connect::error_code, gtid::GtidSet, replica};

const ROW_IS_LOCKED: u16 = 3572;

impl Reading<'_> {
    pub(super) fn await_gtids(&mut self, passed: &GtidSet) -> Result<(), Failure> {
        let timed_out: Option<bool> =
            self.connection.query_first(format!("SELECT WAIT_FOR_EXECUTED_GTID_SET('{passed}', 2)"))?;
        if timed_out == Some(false) { Ok(()) } else { Err(Failure::Busy) }
    }

    /// Whether a SELECT now sees these transactions or, without GTIDs, all that is logged of these rows.
    pub fn is_visible(&mut self, keys: &[String], passed: Option<&GtidSet>) -> Result<bool, Failure> {
        if let Some(passed) = passed.filter(|_| self.server.uses_gtids) {
            let query = format!("SELECT GTID_SUBSET('{passed}', @@gtid_executed)");
            return Ok(self.connection.query_first(query)? == Some(true));
        }
        if self.server.only_applies {
            return self.await_applier().map(|()| true);
        }
        self.settle_session()?;
        match self.run(&format!("{} FOR SHARE NOWAIT", self.selector.rows(&self.selector.among(keys)))) {
            Err(error) if error_code(&error) == Some(ROW_IS_LOCKED) => Ok(false),
            result => Ok(result.map(|()| true)?),
        }
    }

    /// A row lock could hold up a replica's applier. All that the replica has logged is among what it has received.
    pub(super) fn await_applier(&mut self) -> Result<(), Failure> {
        let function =
            if self.connection.server_version() >= (8, 0, 26) { "SOURCE_POS_WAIT" } else { "MASTER_POS_WAIT" };
        for replica::Channel { name, received: (file, offset), .. } in replica::channels(self.connection)? {
            // NULL means that the applier is stopped, and so has no commit under way.
            let query = format!("SELECT {function}(?, ?, 2, ?) <=> -1");
            if self.connection.exec_first(query, (file, offset, name))? == Some(true) {
                return Err(Failure::Busy);
            }
        }
        Ok(())
    }

    /// Without GTIDs the only sign of such a commit is that it still holds its row locks.
    ///
    /// This never waits while it holds a lock itself, so it can't make an application's transaction a deadlock's victim.
    pub(super) fn await_row_locks(&mut self, condition: &str) -> Result<(), Failure> {
        let selector = self.selector;
        let rows = selector.bounds_through_rows(condition);
        match self.run(&format!("{rows} FOR SHARE NOWAIT")) {
            Err(error) if error_code(&error) == Some(ROW_IS_LOCKED) => {}
            result => return Ok(result?),
        }
        // A commit under way has its inserts in the first list and its deletes in the second.
        let mut present = self.uncommitted_bounds(&selector.bounds(condition))?;
        present.extend(self.bounds(&selector.bounds(condition))?);
        let mut locked: HashSet<_> = present.iter().map(|bound| selector.at(bound)).collect();
        for free in self.bounds(&format!("{rows} FOR SHARE SKIP LOCKED"))? {
            locked.remove(&selector.at(&free));
        }
        for row in &locked {
            self.run(&format!("{} FOR SHARE", selector.bounds_through_rows(row)))?;
        }
        Ok(())
    }

    /// The driver's `query_drop` would also drop an error that comes after the first rows.
    fn run(&mut self, query: &str) -> mysql::Result<()> {
        self.connection.query_iter(query)?.try_for_each(|row| row.map(drop))
    }
}
