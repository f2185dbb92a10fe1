//! What a 409 means. Mostly it is a replay's, and the row is there already, but only the document can tell that.

use reqwest::Method;
use serde_json::{Value, json};
use syncline_crds::report::{Problem, Reason};

use super::client::Client;
use crate::{
    host,
    sink::{Failure, VERSION},
};

/// How far past both the clock and a row's version a later delete of ours may be, in microseconds.
const CLOCK_SKEW: u64 = 600_000_000;

pub struct Conflict {
    /// Its action's line.
    pub action: Value,
    /// The version that the reason names, where it is worded as we know it.
    pub current: Option<u64>,
}

impl Conflict {
    pub fn version_in(reason: &str) -> Option<u64> {
        reason.rsplit_once("current version [")?.1.split_once(']')?.0.parse().ok()
    }

    fn address(&self) -> &Value {
        self.action.get("index").unwrap_or(&self.action["delete"])
    }

    /// `None` if the store has this write or a later one of ours.
    fn fate(&self, document: &Value, now: u64) -> Option<Failure> {
        let sent = self.address()["version"].as_u64().unwrap_or(0);
        let again = |cause: &str| Some(Problem::new(Reason::SinkFailing, format!("Elasticsearch {cause}")).into());
        match (document["found"].as_bool(), document["_version"].as_u64()) {
            (Some(true), Some(held)) if held < sent => {
                again("answered a write with a conflict, though it holds no later version. Check any proxy")
            }
            (Some(true), Some(held)) => (document["_source"][VERSION] != held).then_some(Failure::VersionAhead(held)),
            (Some(false), _) if self.action.get("delete").is_some() => None,
            (Some(false), _) if self.current.is_some_and(|deleted| deleted <= sent.max(now) + CLOCK_SKEW) => None,
            // Sending it again could undo a delete of ours once that is forgotten. Reading it again can't.
            (Some(false), _) => Some(Failure::BadRow(
                "Elasticsearch answered a write with a conflict, and has no such document. Another writer may have \
                 deleted it with a high version, which is remembered for index.gc_deletes. Stop that writer"
                    .into(),
            )),
            _ if document["error"]["type"] == "index_not_found_exception" => Some(Failure::Missing),
            _ => again("could not show a document that a write conflicts with. Check the cluster's health"),
        }
    }
}

/// Gives those that are failures, each with its position.
pub async fn settle(client: &Client, conflicts: Vec<(usize, Conflict)>) -> Result<Vec<(usize, Failure)>, Failure> {
    // A sweep's delete names no version. It is meant to fail if the document has been written again.
    let conflicts: Vec<_> = conflicts.into_iter().filter(|(_, one)| one.address().get("version").is_some()).collect();
    if conflicts.is_empty() {
        return Ok(Vec::new());
    }
    let document = |(_, conflict): &(usize, Conflict)| {
        let mut address = conflict.address().as_object().cloned().unwrap_or_default();
        address.retain(|name, _| !name.starts_with("version"));
        address.insert("_source".into(), json!([VERSION]));
        address
    };
    let body = json!({"docs": conflicts.iter().map(document).collect::<Vec<_>>()});
    let (found, now) = (client.call(Method::POST, &["_mget"], Some(&body)).await?, host::now_micros());
    let fates = conflicts.iter().enumerate();
    Ok(fates.filter_map(|(at, (position, one))| Some((*position, one.fate(&found["docs"][at], now)?))).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fate(action: &str, current: Option<u64>, document: Value) -> Option<Failure> {
        Conflict { action: json!({action: {"version": 7}}), current }.fate(&document, 100)
    }

    #[test]
    fn a_conflict_is_done_only_if_the_document_shows_it() {
        let held = |version: u64, own: u64| json!({"found": true, "_version": version, "_source": {VERSION: own}});
        assert_eq!(fate("index", None, held(7, 7)), None);
        assert_eq!(fate("delete", None, held(9, 9)), None);
        assert_eq!(fate("index", None, held(9, 7)), Some(Failure::VersionAhead(9)));
        assert!(matches!(fate("index", None, held(6, 6)), Some(Failure::Unavailable(_))));
        assert!(matches!(fate("index", Some(9), json!({"error": {}})), Some(Failure::Unavailable(_))));
    }

    #[test]
    fn a_conflict_with_a_delete_that_may_be_anothers_has_the_row_read_again() {
        let absent = || json!({"found": false});
        assert_eq!(fate("index", Some(99), absent()), None);
        assert_eq!(fate("delete", None, absent()), None);
        for current in [None, Some(u64::MAX / 2)] {
            assert!(matches!(fate("index", current, absent()), Some(Failure::BadRow(_))));
        }
    }
}
