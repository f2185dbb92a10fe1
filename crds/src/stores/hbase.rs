//! Apache HBase.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Ids, Store, StoreLayout,
    rules::{fallback_urls, is_plain_url, password_needs_user, tls_needs_https, uses},
};
use crate::{
    SecretRef, Tls,
    rules::{Check, Rules, has, holds, matches},
};

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct HBase {
    /// A Thrift2 gateway: `thrift://host:9090`, `thrift+framed://`, or `http://` or `https://` for its HTTP mode.
    pub url: String,
    /// More gateways, written like `url`. When one fails, calls move on to the next.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fallback_urls: Vec<String>,
    /// The namespace that holds the targets. The default is `default`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// The column family, which only Syncline may write. The default is `d`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub family: Option<String>,
    /// A template for each row's key, such as `{user_id}#{id}`. The default is `{_key}`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub row_key: Option<String>,
    /// Starts each row key with one of so many prefixes, such as `07:`, and splits a new table at them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub salt_buckets: Option<u8>,
    /// The name for HTTP basic authentication, at a proxy such as Knox.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    /// The user's password.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub password: Option<SecretRef>,
    #[serde(default)]
    pub tls: Tls,
}

impl Store for HBase {
    fn title(&self) -> &'static str {
        "HBase"
    }

    fn secrets(&self) -> Vec<&SecretRef> {
        self.password.iter().chain(self.tls.secrets()).collect()
    }

    fn ids(&self) -> Option<Ids<'_>> {
        Some(Ids { chosen: self.row_key.as_deref().map(|key| ("rowKey", key)), ..Ids::BY_KEY })
    }

    fn layout(&self) -> StoreLayout {
        StoreLayout { family: self.family.clone(), salt_buckets: self.salt_buckets, ..StoreLayout::default() }
    }

    fn for_reader(&self, _: bool) -> Option<Self> {
        let Self { family, row_key, salt_buckets, .. } = self.clone();
        Some(Self { family, row_key, salt_buckets, ..Self::default() })
    }
}

impl HBase {
    pub(crate) fn rules() -> Rules {
        let mut rules = vec![
            (
                "sinks[].hbase.url",
                holds(
                    Some("self.matches('^(thrift|thrift[+]framed|https?)://[^@?# ]+$')"),
                    |url| is_plain_url(url, &["thrift", "thrift+framed", "http", "https"]),
                    "write it like thrift://host:9090 or https://host:9090, with no query and no credentials",
                ),
            ),
            (
                "sinks[].hbase",
                holds(
                    Some("!has(self.user) || self.url.startsWith('http')"),
                    |hbase| !has(hbase, "user") || uses(hbase, "http"),
                    "a thrift:// url carries no login: run the gateway with -http, and use https://",
                ),
            ),
            ("sinks[].hbase.rowKey", Check::Length(1, 255)),
            ("sinks[].hbase.saltBuckets", Check::Range(2, 100)),
            ("sinks[].hbase", password_needs_user()),
        ];
        for name in ["sinks[].hbase.namespace", "sinks[].hbase.family"] {
            rules.extend([
                (name, Check::Length(1, 64)),
                (name, matches("^[_A-Za-z0-9]+$", "use letters, digits and '_'")),
            ]);
        }
        rules.extend(tls_needs_https("hbase").into_iter().chain(fallback_urls("hbase")));
        rules
    }
}
