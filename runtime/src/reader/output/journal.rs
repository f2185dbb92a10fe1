//! Makes several changes of the state topic atomic where the brokers have no transactions.
//!
//! The changes are first written as a journal, then each by itself, and then the journal is removed. A partition keeps
//! a prefix of what one producer sent, so the next reader finds a whole journal to finish, or none that matters.

use serde::{Deserialize, Serialize};
use syncline_crds::report::Problem;

use crate::{
    config::Config,
    log::state::{Change, Entry, Epoch, StateView, StateWriter},
};

const PAGE_BYTES: usize = 256 << 10;

#[derive(Deserialize, Serialize)]
struct Page {
    source: String,
    index: usize,
    count: usize,
    changes: Vec<(String, Option<String>)>,
}

impl Entry for Page {
    const KIND: &'static str = "journal";

    fn id(&self) -> String {
        format!("{}/{}", self.source, self.index)
    }
}

/// The last change is the checkpoint.
pub fn around(source: &str, mut changes: Vec<Change>) -> Vec<Change> {
    let [others @ .., _] = &mut changes[..] else { return changes };
    if others.is_empty() {
        return changes;
    }
    // Whoever sees an epoch counts on seeing all that came with it.
    others.sort_by_key(Change::is::<Epoch>);
    let (mut pages, mut bytes) = (vec![Vec::new()], 0);
    for Change { key, value } in &changes {
        if bytes > PAGE_BYTES {
            pages.push(Vec::new());
            bytes = 0;
        }
        bytes += key.len() + value.as_ref().map_or(0, Vec::len);
        let value = value.as_ref().map(|json| String::from_utf8_lossy(json).into_owned());
        pages.last_mut().expect("there is always one").push((key.clone(), value));
    }
    let count = pages.len();
    let pages: Vec<_> = pages
        .into_iter()
        .enumerate()
        .map(|(index, changes)| Page { source: source.into(), index, count, changes })
        .collect();
    pages.iter().map(Change::put).chain(changes).chain(removals(&pages)).collect()
}

fn removals(pages: &[Page]) -> impl Iterator<Item = Change> {
    pages.iter().map(|page| Change::remove::<Page>(&page.id()))
}

/// Finishes what the source's last reader left.
pub fn finish(config: &Config, state: &StateView, source: &str) -> Result<(), Problem> {
    let pages = state.list::<Page>(&format!("{source}/"))?;
    let Some(first) = pages.first() else { return Ok(()) };
    let changes = pages.iter().filter(|_| pages.len() == first.count).flat_map(|page| page.changes.clone());
    let changes = changes.map(|(key, value)| Change { key, value: value.map(String::into_bytes) });
    StateWriter::new(config)?.write_blocking(&changes.chain(removals(&pages)).collect::<Vec<_>>())?;
    state.sync()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::log::state::released::is_kept;

    #[test]
    fn the_released_entries_are_kept() {
        is_kept::<Page>();
    }
}
