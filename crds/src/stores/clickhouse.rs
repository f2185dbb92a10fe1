//! ClickHouse.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Store,
    rules::{over_http, password_needs_user},
};
use crate::{SecretRef, Tls, rules::Rules};

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ClickHouse {
    /// The HTTP interface's address.
    pub url: String,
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
        [("sinks[].clickhouse", password_needs_user())].into_iter().chain(over_http("clickhouse")).collect()
    }
}
