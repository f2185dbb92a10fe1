//! Redis and Valkey.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    Ids, RedisValue, Store, StoreLayout,
    rules::{fallback_urls, is_plain_url, uses},
};
use crate::{
    Duration, SecretRef, Tls,
    rules::{Check, Rules, client_certificate, holds, keys},
};

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Redis {
    /// `redis://host:port`, or `rediss://` for TLS, with an optional `/database`. Any node of a cluster will do.
    pub url: String,
    /// More addresses like `url`: the other Sentinels, more nodes of a cluster, or the replicas that may be promoted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fallback_urls: Vec<String>,
    /// Says that the addresses are Sentinels, which know the primary.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sentinel: Option<RedisSentinel>,
    /// The name to log in with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    /// The user's password.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub password: Option<SecretRef>,
    #[serde(default)]
    pub tls: Tls,
    /// A template for each row's key, such as `order:{id}`. The default is `{_target}:{_key}`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// `Json` stores a string that holds the row. `Hash` stores a field for each column that is not NULL.
    #[serde(default)]
    pub value: RedisValue,
    /// How long a key lives after its row was last written. The default is for ever.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ttl: Option<Duration>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RedisSentinel {
    /// The name under which the Sentinels watch the primary, such as `mymaster`.
    pub master_name: String,
    /// The name to log in to the Sentinels with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    /// The Sentinels' password, if they want one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub password: Option<SecretRef>,
}

impl Store for Redis {
    fn title(&self) -> &'static str {
        "Redis"
    }

    fn secrets(&self) -> Vec<&SecretRef> {
        let sentinels = self.sentinel.iter().flat_map(|sentinel| &sentinel.password);
        self.password.iter().chain(sentinels).chain(self.tls.secrets()).collect()
    }

    fn ids(&self) -> Option<Ids<'_>> {
        Some(Ids {
            default: "{_target}:{_key}",
            chosen: self.key.as_deref().map(|key| ("key", key)),
            form_targets: true,
        })
    }

    fn layout(&self) -> StoreLayout {
        StoreLayout { value: self.value, ..StoreLayout::default() }
    }

    fn for_reader(&self, _: bool) -> Option<Self> {
        Some(Self { key: self.key.clone(), value: self.value, ..Self::default() })
    }

    fn target_options(&self) -> Value {
        json!(self.ttl)
    }

    fn ttl(&self) -> Option<Duration> {
        self.ttl
    }
}

impl Redis {
    pub(crate) fn rules() -> Rules {
        let mut rules = vec![
            ("sinks[].redis.sentinel.masterName", Check::Length(1, 255)),
            ("sinks[].redis.key", Check::Length(1, 255)),
            ("sinks[].redis.ttl", Check::Time(Duration::secs(1), Duration::secs(3650 * 24 * 3600))),
            (
                "sinks[].redis",
                holds(
                    Some("self.url.startsWith('rediss') || !has(self.tls) || !has(self.tls.ca) && !has(self.tls.cert)"),
                    |redis| uses(redis, "rediss") || keys(&redis["tls"]).next().is_none(),
                    "tls has no effect on a redis:// url: use rediss://",
                ),
            ),
            (
                "sinks[].redis.url",
                holds(
                    Some("self.matches('^rediss?://[^@?# ]+$')"),
                    |url| is_plain_url(url, &["redis", "rediss"]),
                    "write it like redis://host:6379, with no query and no credentials: those have their own fields",
                ),
            ),
            ("sinks[].redis.tls", client_certificate()),
        ];
        rules.extend(fallback_urls("redis"));
        rules
    }
}
