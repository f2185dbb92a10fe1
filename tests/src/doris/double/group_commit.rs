//! Which loads join a group commit, after the backend's `stream_load.cpp` and the manual's `group-commit-manual`.

use axum::http::HeaderMap;

use super::{DorisRelease, Refusal, serve::header, table::Table};

/// `group_commit_memory_rows_for_max_filter_ratio`: a larger load leaves out its bad rows, whatever it has asked for.
pub const MOST_ROWS_CHECKED: usize = 10_000;

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Off,
    /// The answer waits for the group's commit.
    Sync,
    /// The answer comes at once, and the rows with the group's commit.
    Async,
}

impl Mode {
    pub fn parse(text: &str) -> Result<Self, Refusal> {
        match text.to_lowercase().as_str() {
            "off_mode" => Ok(Self::Off),
            "sync_mode" => Ok(Self::Sync),
            "async_mode" => Ok(Self::Async),
            _ => Err("group_commit can only be [async_mode, sync_mode, off_mode]".into()),
        }
    }

    pub fn of_header(release: DorisRelease, headers: &HeaderMap) -> Result<Option<Self>, Refusal> {
        header(headers, "group_commit").filter(|_| release.has_group_commit()).map(Self::parse).transpose()
    }

    /// Without a header, the table's property decides. A partial update never joins.
    pub fn of_load(release: DorisRelease, headers: &HeaderMap, table: &Table) -> Result<Self, Refusal> {
        match Self::of_header(release, headers)? {
            _ if header(headers, "partial_columns") == Some("true") => Ok(Self::Off),
            Some(Self::Sync | Self::Async) if header(headers, "label").is_some() => {
                Err("label and group_commit can't be set at the same time".into())
            }
            Some(mode) => Ok(mode),
            None => table.properties.get("group_commit_mode").map_or(Ok(Self::Off), |mode| Self::parse(mode)),
        }
    }
}
