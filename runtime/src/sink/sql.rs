//! Reads an origin's rows from a store that speaks SQL.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{Cursor, Dates, Failure, ORIGIN, Search, Stored, Target, VERSION, Wanted};
use crate::record::json;

/// What a page of rows should come to.
pub const PAGE_BYTES: usize = 8 << 20;
/// Nothing is known yet of how wide the rows are.
const ROWS_IN_FIRST_PAGE: usize = 100;

pub fn bytes_of(row: &Stored) -> usize {
    row.values.iter().flatten().map(String::len).sum()
}

/// Whether these are sure to be all the rows that a query with this limit matches.
pub fn is_whole(rows: &[Stored], limit: usize) -> bool {
    rows.len() < limit && rows.iter().map(bytes_of).sum::<usize>() < PAGE_BYTES
}

pub trait Sql {
    const ROWS_PER_PAGE: usize;

    fn quote(name: &str) -> String;

    /// For a value of this column of the epoch.
    fn key_literal(_: &Target, _column: usize, text: &str) -> String {
        literal(text)
    }

    /// It may leave out the rows after those that come to [`PAGE_BYTES`], if it has its own [`Self::select_versions`].
    async fn select(&self, target: &Target, condition: &str, ending: &str) -> Result<Vec<Stored>, Failure>;

    /// Every row that matches, with at least its key and its version.
    async fn select_versions(&self, target: &Target, condition: &str, ending: &str) -> Result<Vec<Stored>, Failure> {
        self.select(target, condition, ending).await
    }

    fn quoted_key(target: &Target) -> Vec<String> {
        target.stored_key().map(|index| Self::quote(&target.epoch.schema.columns[index].name)).collect()
    }

    /// As literals.
    fn key_of(target: &Target, row: &Stored) -> Vec<String> {
        let text = |column: usize| row.values[column].as_deref().unwrap_or_default();
        target.stored_key().map(|column| Self::key_literal(target, column, text(column))).collect()
    }

    /// In order of the key. `all` is the condition for the first page.
    async fn next_page(&self, target: &Target, all: &str, cursor: &mut Cursor) -> Result<Vec<Stored>, Failure> {
        let key = Self::quoted_key(target);
        let (condition, limit) = match serde_json::from_value::<(Vec<String>, usize)>(cursor.at.take()) {
            Ok((last, limit)) => (compared(&key, &last, ">", ">"), limit),
            Err(_) => (all.into(), ROWS_IN_FIRST_PAGE),
        };
        let page = self.select(target, &condition, &format!(" ORDER BY {} LIMIT {limit}", key.join(", "))).await?;
        let width = page.iter().map(bytes_of).sum::<usize>().checked_div(page.len()).unwrap_or(0);
        let next_limit = (PAGE_BYTES / width.max(1)).clamp(1, Self::ROWS_PER_PAGE);
        cursor.is_done = is_whole(&page, limit);
        cursor.at = page.last().map_or(Value::Null, |last| json!([Self::key_of(target, last), next_limit]));
        Ok(page)
    }

    /// The keys as the store has them, leaving out those with a date that it can't hold.
    fn key_literals(target: &Target, wanted: &[Wanted], dates: &Dates) -> Vec<Vec<String>> {
        let schema = &target.epoch.schema;
        let literal = |(column, value): (&usize, &[u8])| {
            let (mut date, is_date) = (Vec::new(), schema.columns[*column].kind.is_date());
            let stored = if is_date { dates.write(value, &mut date).then_some(&date[..])? } else { value };
            Some(Self::key_literal(target, *column, &json::text(stored).unwrap_or_default()))
        };
        let key = |row: &Wanted| schema.key.iter().zip(json::elements(&row.key).skip(1)).map(literal).collect();
        wanted.iter().filter_map(key).collect()
    }

    /// Matches at least the rows with these keys. A list for each column stays flat, where a thousand ORs would nest too deeply.
    fn among_keys(target: &Target, keys: &[Vec<String>]) -> String {
        let list = |(place, column): (usize, &String)| {
            let values: BTreeSet<_> = keys.iter().map(|key| key[place].as_str()).collect();
            format!("{column} IN ({})", Vec::from_iter(values).join(", "))
        };
        let columns = &Self::quoted_key(target)[..target.epoch.schema.key.len()];
        columns.iter().enumerate().map(list).collect::<Vec<_>>().join(" AND ")
    }

    async fn select_keys(&self, target: &Target, keys: &[Vec<String>]) -> Result<Vec<Stored>, Failure> {
        self.select(target, &Self::among_keys(target, keys), "").await
    }

    async fn search(&self, target: &Target, search: &Search<'_>) -> Result<Vec<(u64, Vec<Value>)>, Failure> {
        let values = search.values.iter().map(ToString::to_string).collect::<Vec<_>>().join(",");
        let (column, from, to) = (Self::quote(search.column), search.versions.start, search.versions.end);
        let matches = match search.is_folded {
            true => format!("(CRC32(lower(rtrim({column}))) IN ({values}) OR {column} REGEXP '[^ -~]')"),
            false => format!("{column} IN ({values})"),
        };
        let condition = format!("{matches} AND {VERSION} >= {from} AND {VERSION} < {to}");
        let rows =
            self.select_versions(target, &condition, &format!(" ORDER BY {VERSION} LIMIT {}", Search::LIMIT)).await?;
        Ok(rows.iter().map(|row| row.version_and_key(target)).collect())
    }
}

/// Picks the origin's rows that meet the condition.
pub fn where_clause(target: &Target, condition: &str) -> String {
    let origin = target.origin().map(|origin| format!(" AND {ORIGIN} = {}", literal(&origin)));
    format!("WHERE {condition}{}", origin.unwrap_or_default())
}

pub fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\\', "\\\\").replace('\'', "\\'"))
}

/// The rows on one side of a key, by one operator for its last column and another for those before. Spelt out, since
/// not every version uses an index to compare tuples.
pub fn compared(columns: &[String], key: &[String], operator: &str, last_operator: &str) -> String {
    let case = |place: usize| {
        let equal = columns.iter().zip(key).take(place).map(|(column, value)| format!("{column} = {value} AND "));
        let operator = if place + 1 == key.len() { last_operator } else { operator };
        format!("{}{} {operator} {}", equal.collect::<String>(), columns[place], key[place])
    };
    format!("({})", (0..key.len()).map(case).collect::<Vec<_>>().join(" OR "))
}
