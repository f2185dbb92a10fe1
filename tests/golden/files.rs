//! The files that the release made. Names and ids that differ from run to run are placeholders in them.

use std::{
    collections::BTreeMap,
    env, fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use serde::{Serialize, de::DeserializeOwned};
use syncline_tests::stack::install::repository;

use crate::{
    requests,
    stage::{SINKS, Stage},
    topics::{self, Entry, Message},
};

pub const COMMIT: &str = "cb291c7";

pub fn path(name: &str) -> PathBuf {
    repository().join("tests/golden").join(name)
}

pub struct Recording {
    pub records: Vec<Message>,
    /// What the reader left in the state topic, and then all that the loaders wrote there.
    pub reader_state: Vec<Entry>,
    pub loader_state: Vec<Entry>,
    pub approvals: Vec<String>,
    /// By sink.
    pub offsets: BTreeMap<&'static str, Vec<i64>>,
    pub requests: BTreeMap<&'static str, Vec<Vec<u8>>>,
}

impl Recording {
    pub fn load(stage: &Stage) -> Result<Self> {
        let folder = Folder { path: &path(COMMIT), placeholders: stage.placeholders()? };
        let (mut offsets, mut requests) = (BTreeMap::new(), BTreeMap::new());
        for sink in SINKS {
            offsets.insert(sink, folder.read_lines(&format!("offsets/{sink}.jsonl"))?);
            let text = folder.read(&format!("requests/{sink}.txt"))?;
            requests.insert(sink, text.lines().map(requests::unescape).collect::<Result<_>>()?);
        }
        Ok(Self {
            records: folder.read_lines("records.jsonl")?,
            reader_state: folder.read_lines("reader-state.jsonl")?,
            loader_state: folder.read_lines("loader-state.jsonl")?,
            approvals: folder.read_lines("approvals.jsonl")?,
            offsets,
            requests,
        })
    }

    /// Writes a new set of files, if the environment names a folder for it.
    #[allow(dead_code, reason = "only the test with the released binary records")]
    pub fn save_if_asked(stage: &Stage, reader_log: &[Entry], approvals: &[String]) -> Result<()> {
        let Some(path) = env::var_os("SYNCLINE_TEST_RECORD_INTO") else { return Ok(()) };
        let folder = Folder { path: path.as_ref(), placeholders: stage.placeholders()? };
        for (sink, tap) in &stage.taps {
            folder.write_lines(&format!("offsets/{sink}.jsonl"), &stage.topics.committed(sink)?)?;
            let lines = tap.requests().into_iter().map(|request| format!("{}\n", request.escape_ascii()));
            folder.write(&format!("requests/{sink}.txt"), lines.collect())?;
        }
        folder.write_lines("records.jsonl", &stage.topics.records()?)?;
        folder.write_lines("reader-state.jsonl", &topics::compacted(reader_log.to_vec()))?;
        folder.write_lines("loader-state.jsonl", &stage.topics.state_log()?[reader_log.len()..])?;
        folder.write_lines("approvals.jsonl", approvals)
    }
}

struct Folder<'a> {
    path: &'a Path,
    /// Each with its value in this run.
    placeholders: [(&'static str, String); 3],
}

impl Folder<'_> {
    fn read(&self, name: &str) -> Result<String> {
        let text = fs::read_to_string(self.path.join(name)).with_context(|| format!("cannot read {name}"))?;
        Ok(self.placeholders.iter().fold(text, |text, (placeholder, value)| text.replace(placeholder, value)))
    }

    fn write(&self, name: &str, text: String) -> Result<()> {
        let file = self.path.join(name);
        fs::create_dir_all(file.parent().context("the folder has no name")?)?;
        let text = self.placeholders.iter().fold(text, |text, (placeholder, value)| text.replace(value, placeholder));
        Ok(fs::write(file, text)?)
    }

    fn read_lines<T: DeserializeOwned>(&self, name: &str) -> Result<Vec<T>> {
        self.read(name)?.lines().map(|line| Ok(serde_json::from_str(line)?)).collect()
    }

    fn write_lines(&self, name: &str, items: &[impl Serialize]) -> Result<()> {
        self.write(name, items.iter().map(|item| Ok(serde_json::to_string(item)? + "\n")).collect::<Result<_>>()?)
    }
}
