//! Queries on one origin's rows, and their sweep.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use async_trait::async_trait;
use serde_json::Value;
use syncline_crds::report::{Problem, Reason};
use tokio::time::Instant;

use super::{
    encoder::dates,
    frontend::{Frontend, quote},
    types::DorisType,
};
use crate::sink::{
    Cursor, Failure, LOWEST_OWN_VERSION, Older, Progress, Queries, Rows, Search, Stored, Target, VERSION, Wanted,
    sql::{PAGE_BYTES, Sql, bytes_of, compared, is_whole, literal, where_clause},
};

/// The rows that one DELETE removes: at least, at first and at most.
const SWEEP_STEP: (usize, usize, usize) = (100, 10_000, 1_000_000);

pub struct DorisRows {
    frontend: Arc<Frontend>,
    /// It grows while a DELETE takes under `quick`, and shrinks when one runs out of time.
    sweep_step: AtomicUsize,
    quick: Duration,
}

impl DorisRows {
    pub fn new(frontend: Arc<Frontend>, request_timeout: Duration) -> Self {
        Self { frontend, sweep_step: SWEEP_STEP.1.into(), quick: request_timeout / 8 }
    }

    fn statement(&self, start: &str, target: &Target, condition: &str, ending: &str) -> String {
        format!("{start} FROM {} {}{ending}", self.frontend.qualified(&target.name), where_clause(target, condition))
    }

    /// 0 for NULL.
    async fn aggregate(&self, target: &Target, function: &str, condition: &str) -> Result<u64, Failure> {
        let rows =
            self.frontend.sql(&self.statement(&format!("SELECT {function} AS n"), target, condition, "")).await?;
        let number = rows.first().and_then(|row| row.get("n").map_or(Some(0), |digits| digits.parse().ok()));
        number.ok_or_else(|| Problem::new(Reason::SinkFailing, format!("Doris gave no number for {function}")).into())
    }

    /// Keeps the rows up to the one that brings them to `most_bytes`.
    async fn read(&self, target: &Target, statement: &str, most_bytes: usize) -> Result<Vec<Stored>, Failure> {
        let (mut rows, mut bytes) = (Vec::new(), 0);
        let outcome = self.frontend.query_port.run(statement, |mut row| {
            if bytes < most_bytes
                && let Some(row) = Stored::new(target, |name| row.remove(name))
            {
                bytes += bytes_of(&row);
                rows.push(row);
            }
        });
        outcome.await.map_err(|failure| without_values(target, failure))?;
        Ok(rows)
    }

    /// Removes the first of the rows, in order of the key, and tells whether that was all of them.
    async fn delete_first(&self, target: &Target, condition: &str, rows: usize) -> Result<Progress, Failure> {
        let key = Self::quoted_key(target);
        let keyed = key.iter().fold(condition.to_owned(), |all, column| format!("{all} AND {column} IS NOT NULL"));
        let ending = format!(" ORDER BY {} LIMIT 1 OFFSET {}", key.join(", "), rows - 1);
        let Some(last) = self.select_versions(target, &keyed, &ending).await?.pop() else {
            return self.frontend.sql(&self.statement("DELETE", target, condition, "")).await.map(|_| Progress::Done);
        };
        let range = format!("{condition} AND {}", compared(&key, &Self::key_of(target, &last), "<", "<="));
        let deleted = self.frontend.sql(&self.statement("DELETE", target, &range, "")).await;
        deleted.map(|_| Progress::Pending).map_err(|failure| without_values(target, failure))
    }
}

/// For a statement that holds values, which an error could quote.
fn without_values(target: &Target, failure: Failure) -> Failure {
    match failure {
        Failure::Refused(_) => Failure::Refused(format!("Doris refused a query on table {}", target.name)),
        Failure::Unavailable(problem) if problem.reason == Reason::SinkFailing => {
            Problem { message: "a query failed in Doris. See its log".into(), ..problem }.into()
        }
        other => other,
    }
}

/// Also matches the rows of another writer, which have no version.
fn below(version: u64) -> String {
    format!("({VERSION} < {version} OR {VERSION} IS NULL)")
}

impl Sql for DorisRows {
    const ROWS_PER_PAGE: usize = 10_000;

    fn quote(name: &str) -> String {
        quote(name)
    }

    /// Doris would compare a number with text as a DOUBLE.
    fn key_literal(target: &Target, column: usize, text: &str) -> String {
        let is_digits = !text.is_empty()
            && text.strip_prefix('-').unwrap_or(text).bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
        match DorisType::of(&target.epoch.schema.columns[column].kind) {
            DorisType::Integer(_) | DorisType::Decimal { .. } | DorisType::Boolean if is_digits => text.into(),
            DorisType::Boolean => u8::from(text == "true").to_string(),
            _ => literal(text),
        }
    }

    async fn select(&self, target: &Target, condition: &str, ending: &str) -> Result<Vec<Stored>, Failure> {
        self.read(target, &self.statement("SELECT *", target, condition, ending), PAGE_BYTES).await
    }

    async fn select_versions(&self, target: &Target, condition: &str, ending: &str) -> Result<Vec<Stored>, Failure> {
        let start = format!("SELECT {}, {VERSION}", Self::quoted_key(target).join(", "));
        self.read(target, &self.statement(&start, target, condition, ending), usize::MAX).await
    }
}

#[async_trait]
impl Rows for DorisRows {
    async fn scan(&self, target: &Target, cursor: &mut Cursor) -> Result<Vec<Stored>, Failure> {
        self.next_page(target, &format!("{} IS NOT NULL", Self::quoted_key(target)[0]), cursor).await
    }

    async fn fetch(&self, target: &Target, wanted: &[Wanted]) -> Result<Vec<Stored>, Failure> {
        let keys = Self::key_literals(target, wanted, &dates(target));
        let (mut parts, mut found) = (vec![&keys[..]], Vec::new());
        while let Some(keys) = parts.pop().filter(|keys| !keys.is_empty()) {
            let ending = format!(" LIMIT {}", Self::ROWS_PER_PAGE);
            match self.select(target, &Self::among_keys(target, keys), &ending).await? {
                // Rows may be wide, and the lists of a key's columns also match their other combinations.
                rows if !is_whole(&rows, Self::ROWS_PER_PAGE) && keys.len() > 1 => {
                    parts.extend(keys.chunks(keys.len().div_ceil(2)))
                }
                rows => found.extend(rows),
            }
        }
        Ok(found)
    }

    fn queries(&self) -> Option<&dyn Queries> {
        Some(self)
    }
}

#[async_trait]
impl Queries for DorisRows {
    async fn highest_version(&self, target: &Target) -> Result<u64, Failure> {
        self.aggregate(target, &format!("MAX({VERSION})"), &format!("{VERSION} > 0")).await
    }

    async fn count_older(&self, target: &Target, older_than: u64) -> Result<Older, Failure> {
        let count = async |version: u64| self.aggregate(target, "COUNT(*)", &below(version)).await;
        let rows = count(older_than).await?;
        Ok(Older { rows, foreign: if rows == 0 { 0 } else { count(LOWEST_OWN_VERSION).await? } })
    }

    /// Doris deletes each row under its own sequence, so a row that is rewritten meanwhile wins. It takes a range of keys
    /// at a time, since one DELETE of a large table would outlast any timeout.
    async fn sweep(&self, target: &Target, older_than: u64) -> Result<Progress, Failure> {
        let (step, start) = (self.sweep_step.load(Ordering::Relaxed), Instant::now());
        let outcome = self.delete_first(target, &below(older_than), step).await;
        let next = match (&outcome, start.elapsed() < self.quick) {
            (Ok(Progress::Pending), true) => step * 2,
            (Err(_), false) => step / 4,
            _ => step,
        };
        self.sweep_step.store(next.clamp(SWEEP_STEP.0, SWEEP_STEP.2), Ordering::Relaxed);
        outcome
    }

    async fn find(&self, target: &Target, search: &Search<'_>) -> Result<Vec<(u64, Vec<Value>)>, Failure> {
        self.search(target, search).await
    }
}
