//! Where today's requests differ from the release's on purpose, as `differences/SINK.yaml` states it.
//!
//! No difference can reach the rows that a request carries, so their bytes, ids and versions stay as they were released.

use std::fs;

use anyhow::{Context, Result, ensure};
use memchr::memmem;
use serde::Deserialize;

use crate::{files, requests};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Difference {
    /// Why the change is right, and compatible with what the release stored.
    why: String,
    /// It applies to the released requests that hold this text.
    requests: String,
    /// The text that has become `now`. Without it, these requests are no longer sent.
    was: Option<String>,
    #[serde(default)]
    now: String,
}

pub fn of_sink(sink: &str) -> Result<Vec<Difference>> {
    let path = files::path(&format!("differences/{sink}.yaml"));
    if !path.exists() {
        return Ok(Vec::new());
    }
    serde_saphyr::from_str(&fs::read_to_string(&path)?).with_context(|| format!("cannot read {}", path.display()))
}

/// The released requests as today's build must send them.
pub fn apply(differences: &[Difference], released: &[Vec<u8>]) -> Result<Vec<Vec<u8>>> {
    let mut expected = released.iter().map(|request| requests::content(request)).collect::<Result<Vec<_>>>()?;
    for difference in differences {
        let changed: Vec<_> =
            expected.iter().filter_map(|request| difference.change(request).transpose()).collect::<Result<_>>()?;
        ensure!(changed != expected, "this difference changes no request outside its rows: {}", difference.why);
        expected = changed;
    }
    Ok(expected)
}

impl Difference {
    fn change(&self, request: &[u8]) -> Result<Option<Vec<u8>>> {
        if !requests::mentions(request, &self.requests) {
            return Ok(Some(request.into()));
        }
        let (head, rows) = request.split_at(requests::start_of_rows(request).unwrap_or(request.len()));
        let Some(was) = &self.was else {
            ensure!(rows.is_empty(), "this difference leaves out a request that carries rows: {}", self.why);
            return Ok(None);
        };
        let (mut changed, mut copied) = (Vec::new(), 0);
        for start in memmem::find_iter(head, was) {
            changed.extend([&head[copied..start], self.now.as_bytes()].concat());
            copied = start + was.len();
        }
        Ok(Some([&changed, &head[copied..], rows].concat()))
    }
}
