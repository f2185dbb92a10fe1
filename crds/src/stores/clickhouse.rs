//! ClickHouse.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Store,
    rules::{fallback_urls, over_http, password_needs_user},
};
use crate::{
    SecretRef, Tls,
    rules::{Check, Rules, matches},
};

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ClickHouse {
    /// The HTTP interface's address.
    pub url: String,
    /// More addresses like `url`, each a replica of the same tables. When one fails, requests move on to the next.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fallback_urls: Vec<String>,
    /// A name from `system.clusters`. Tables are then created on each of its servers, and replicated among them all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster: Option<String>,
    /// How many replicas must have a row before it counts as stored. The default is more than half.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub quorum: Option<u32>,
    /// What a server that holds only the years 1900 to 2299 gets for another date. The default is `Nearest`, unless the
    /// table has had NULL so far. An edit copies the tables that have dates again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub out_of_range_dates: Option<OutOfRangeDates>,
    /// The database that holds the targets.
    pub database: String,
    /// The name to log in with. The default is the server's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    /// The user's password.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub password: Option<SecretRef>,
    #[serde(default)]
    pub tls: Tls,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub enum OutOfRangeDates {
    Nearest,
    // YAML would read a plain `Null` as no value.
    SetNull,
}

impl Store for ClickHouse {
    fn title(&self) -> &'static str {
        "ClickHouse"
    }

    fn edits_columns(&self) -> bool {
        true
    }

    fn for_reader(&self, _: bool) -> Option<Self> {
        Some(Self::default())
    }

    fn secrets(&self) -> Vec<&SecretRef> {
        self.password.iter().chain(self.tls.secrets()).collect()
    }
}

impl ClickHouse {
    pub(crate) fn rules() -> Rules {
        let cluster = matches("^[-A-Za-z0-9_.]+$", "give the name as system.clusters has it, and not as a macro");
        let own = [
            ("sinks[].clickhouse", password_needs_user()),
            ("sinks[].clickhouse.cluster", Check::Length(1, 255)),
            ("sinks[].clickhouse.cluster", cluster),
            ("sinks[].clickhouse.quorum", Check::Range(1, 64)),
        ];
        own.into_iter().chain(over_http("clickhouse")).chain(fallback_urls("clickhouse")).collect()
    }
}
