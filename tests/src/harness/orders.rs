//! The orders workload.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    thread::{self, JoinHandle},
    time::Duration,
};

use anyhow::{Result, ensure};
use serde_json::json;

use crate::{Database, Index, PATIENCE, Search, stack::mysql::execute, wait_until};

pub struct Orders {
    pub database: Database,
}

impl Orders {
    pub const TABLE: &str = "t_order";

    /// Creates the table in `database`, with ids from 1 to `rows`.
    pub fn create(database: Database, rows: u64) -> Result<Self> {
        let script = include_str!("orders.sql");
        database.execute(&if database.version()?.0 > 5 { script.into() } else { without_recursion(script) })?;
        database.execute(&format!("CALL fill({rows})"))?;
        Ok(Self { database })
    }

    /// Elastic's minimal build lacks the `unsigned_long` that `id` maps to, so there the index must exist beforehand.
    pub fn create_index<'a>(search: &'a Search, name: &str) -> Result<Index<'a>> {
        search.put(&format!("/{name}"), &json!({"mappings": {"properties": {"id": {"type": "long"}}}}))?;
        Ok(search.index(name))
    }

    /// Makes so many changes as fast as MySQL can: half inserts, two fifths updates and a tenth deletes.
    pub fn churn(&self, changes: u64) -> Result<()> {
        self.database.execute(&format!("CALL churn({changes})"))
    }

    /// Starts about 100 transactions a second, all over the table. Only one writer may run at a time.
    pub fn keep_writing(&self) -> Result<LiveWriter> {
        let mut connection = self.database.connect()?;
        let next_id = self.database.value("SELECT COALESCE(MAX(id), 0) + 1 FROM t_order")?;
        let mut script = Script { random: fastrand::Rng::with_seed(next_id), next_id };
        let progress = Arc::new(Progress::default());
        let shared = progress.clone();
        let thread = thread::spawn(move || {
            for _ in 0..MOST_TRANSACTIONS {
                if shared.stopping.load(Ordering::Relaxed) {
                    break;
                }
                execute(&mut connection, &script.transaction())?;
                shared.transactions.fetch_add(1, Ordering::Relaxed);
                thread::sleep(Duration::from_millis(10));
            }
            Ok(())
        });
        Ok(LiveWriter { progress, thread: Some(thread) })
    }
}

const MOST_TRANSACTIONS: u64 = 100_000;

/// No id is used twice and every update raises `amount`, so two equal changes in a topic are one change sent twice.
struct Script {
    random: fastrand::Rng,
    next_id: u64,
}

impl Script {
    fn transaction(&mut self) -> String {
        let statements: String = (0..self.random.usize(1..=4)).map(|_| self.statement() + "; ").collect();
        format!("BEGIN; {statements}{}", if self.random.u8(..20) == 0 { "ROLLBACK" } else { "COMMIT" })
    }

    fn statement(&mut self) -> String {
        let (id, fresh) = (self.random.u64(1..=self.next_id), self.next_id);
        self.next_id += 1;
        match self.random.u8(..10) {
            0..3 => format!("CALL add_orders({fresh}, 1)"),
            3..7 => format!(
                "UPDATE t_order SET amount = amount + 0.01, status = {}, remark = IF(remark IS NULL, '改 {fresh}', NULL), \
                 update_time = NOW(3) WHERE id BETWEEN {id} AND {id} + 2",
                self.random.u8(1..=5)
            ),
            7..9 => format!("DELETE FROM t_order WHERE id = {id}"),
            _ => format!("UPDATE t_order SET id = {fresh} WHERE id = {id}"),
        }
    }
}

#[derive(Default)]
struct Progress {
    transactions: AtomicU64,
    stopping: AtomicBool,
}

/// Inserts, updates, deletes, key changes and rollbacks, until it is stopped or dropped.
pub struct LiveWriter {
    progress: Arc<Progress>,
    thread: Option<JoinHandle<Result<()>>>,
}

impl LiveWriter {
    pub fn transactions(&self) -> u64 {
        self.progress.transactions.load(Ordering::Relaxed)
    }

    /// Returns once so many further transactions have ended.
    pub fn wait_for_more(&self, transactions: u64) -> Result<()> {
        let goal = self.transactions() + transactions;
        wait_until(PATIENCE, "the writer to go on", || {
            ensure!(self.transactions() >= goal, "it is at transaction {} of {goal}", self.transactions());
            Ok(())
        })
    }

    /// Returns once the table is quiet, with any error that the writer met.
    pub fn stop(mut self) -> Result<()> {
        self.join()
    }

    fn join(&mut self) -> Result<()> {
        self.progress.stopping.store(true, Ordering::Relaxed);
        self.thread.take().map_or(Ok(()), |thread| thread.join().expect("the writer does not panic"))
    }
}

impl Drop for LiveWriter {
    fn drop(&mut self) {
        let _ = self.join();
    }
}

/// Counts the orders off from a table, since MySQL 5.7 has no WITH.
fn without_recursion(script: &str) -> String {
    let script = Vec::from_iter(script.lines().filter(|line| !line.contains("WITH RECURSIVE"))).join("\n");
    let script = script.replace("FROM s;", "FROM (SELECT first + k AS i FROM steps WHERE k < n) s;");
    let steps = Vec::from_iter((0..1000).map(|step| format!("({step})"))).join(", ");
    format!("CREATE TABLE steps (k INT PRIMARY KEY); INSERT INTO steps VALUES {steps}; {script}")
}
