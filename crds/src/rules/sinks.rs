//! The rules for sinks and their loaders.

use serde_json::Value;

use super::{
    Check, HOUR, MAX_NAME_LENGTH, MAX_REPLICAS, Rules, TABLE_FORM, client_certificate, has, holds, is_pattern, keys,
    matches, name,
};
use crate::Duration;

const KINDS: [&str; 5] = ["doris", "elasticsearch", "redis", "clickhouse", "hbase"];
pub(crate) const KIND_IS_FIXED: &str = "a sink's kind can not be changed, because the new store would lack the rows \
                                        already loaded: give the new sink a new name";

pub fn sinks() -> Rules {
    vec![
        ("sinks", Check::Count(0, 32)),
        ("sinks", Check::UniqueBy("name")),
        ("sinks[].name", Check::Length(1, MAX_NAME_LENGTH)),
        ("sinks[].name", name()),
        (
            "sinks[]",
            holds(
                Some(
                    "[has(self.doris), has(self.elasticsearch), has(self.redis), has(self.clickhouse), has(self.hbase)]\
                     .exists_one(it, it)",
                ),
                |sink| KINDS.iter().filter(|kind| has(sink, kind)).count() == 1,
                "name exactly one of doris, elasticsearch, redis, clickhouse and hbase",
            ),
        ),
        (
            "sinks[]",
            Check::Transition {
                cel: "has(self.doris) == has(oldSelf.doris) && has(self.redis) == has(oldSelf.redis) \
                      && has(self.clickhouse) == has(oldSelf.clickhouse) && has(self.hbase) == has(oldSelf.hbase)",
                message: KIND_IS_FIXED,
            },
        ),
        ("sinks[].consumerGroup", Check::Length(1, 255)),
        ("sinks[].deadLetter.maxRows", Check::Range(1, 100_000)),
        ("sinks[].tables", Check::Count(0, 2000)),
        ("sinks[].tables[].from", Check::Length(3, 129)),
        ("sinks[].tables[].from", holds(None, is_pattern, TABLE_FORM)),
        ("sinks[].tables[].to", Check::Length(1, 255)),
        ("sinks[].tables[].alias", Check::Length(1, 255)),
        ("sinks[].tables[].key", Check::Length(1, 255)),
        ("sinks[].tables[].routing", Check::Length(1, 255)),
        ("sinks[].tables[].maxTargets", Check::Range(1, 4096)),
    ]
}

pub fn stores() -> Rules {
    let mut rules = vec![
        ("*.database", Check::Length(1, 256)),
        ("sinks[].doris.labelPrefix", Check::Length(1, 64)),
        ("sinks[].doris.labelPrefix", matches("^[-_A-Za-z0-9]+$", "use letters, digits, '-' and '_'")),
        ("sinks[].doris.headers", Check::Count(0, 32)),
        (
            "sinks[].doris.headers",
            holds(
                None,
                |headers| !keys(headers).any(is_own_header),
                "remove the headers that decide what a load stores or when it counts, such as columns, format, label, \
                 strict_mode, max_filter_ratio, where and group_commit: rows could be lost",
            ),
        ),
        ("*.table.buckets", Check::Range(1, 1024)),
        ("*.table.replicas", Check::Range(1, 32)),
        (
            "*.table.properties",
            holds(
                None,
                |it| !keys(it).any(|key| key.starts_with("function_column.") || key.contains("merge_on_write")),
                "remove the sequence column and merge-on-write properties: Syncline sets them",
            ),
        ),
        (
            "*.table.types",
            holds(
                None,
                |types| types.as_object().is_some_and(|types| types.values().all(is_type_name)),
                "write each type as a name with optional sizes, such as JSON, VARCHAR(40) or ARRAY<FLOAT>",
            ),
        ),
        (
            "sinks[].elasticsearch",
            holds(
                Some("!has(self.apiKey) || !has(self.user)"),
                |es| !has(es, "apiKey") || !has(es, "user"),
                "give either apiKey, or user and password",
            ),
        ),
        ("sinks[].elasticsearch.waitForActiveShards", Check::Length(1, 4)),
        ("sinks[].elasticsearch.waitForActiveShards", matches("^(all|[0-9]+)$", "write all, or a number in quotes")),
        ("*.index.warmup", Check::Count(0, 64)),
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
        ("*.url", Check::Length(1, 2048)),
        ("*.backendUrl", Check::Length(1, 2048)),
        ("*.tokenUrl", Check::Length(1, 2048)),
        ("sinks[].redis.tls", client_certificate()),
    ];
    for name in ["sinks[].hbase.namespace", "sinks[].hbase.family"] {
        rules.extend([(name, Check::Length(1, 64)), (name, matches("^[_A-Za-z0-9]+$", "use letters, digits and '_'"))]);
    }
    for store in ["sinks[].elasticsearch", "sinks[].clickhouse", "sinks[].hbase"] {
        let has_user = |store: &Value| !has(store, "password") || has(store, "user");
        rules.push((store, holds(Some("!has(self.password) || has(self.user)"), has_user, "a password needs a user")));
    }
    for (store, tls) in [
        ("sinks[].doris", "sinks[].doris.tls"),
        ("sinks[].elasticsearch", "sinks[].elasticsearch.tls"),
        ("sinks[].clickhouse", "sinks[].clickhouse.tls"),
        ("sinks[].hbase", "sinks[].hbase.tls"),
    ] {
        let cel = "self.url.startsWith('https') || !has(self.tls) || !has(self.tls.ca) && !has(self.tls.cert)";
        let encrypted = |store: &Value| uses(store, "https") || keys(&store["tls"]).next().is_none();
        rules.push((store, holds(Some(cel), encrypted, "tls has no effect on an http:// url: use https://")));
        rules.push((tls, client_certificate()));
    }
    for url in ["*.doris.url", "*.backendUrl", "*.elasticsearch.url", "*.clickhouse.url", "*.tokenUrl"] {
        let cel = "self.matches('^https?://[^@?# ]+$')";
        let message = "write it like https://host:port, with no query and no credentials: those have their own fields";
        rules.push((url, holds(Some(cel), |url| is_plain_url(url, &["http", "https"]), message)));
    }
    rules
}

fn uses(store: &Value, scheme: &str) -> bool {
    store["url"].as_str().is_some_and(|url| url.starts_with(scheme))
}

fn is_plain_url(url: &Value, schemes: &[&str]) -> bool {
    let text = url.as_str().unwrap_or_default();
    text.split_once("://").is_some_and(|(scheme, _)| schemes.contains(&scheme))
        && !text.contains(['@', '?', '#', ' '])
        && url::Url::parse(text).is_ok_and(|url| url.has_host())
}

fn is_type_name(name: &Value) -> bool {
    let form = super::regex(r"^[A-Za-z0-9]+(<[A-Za-z0-9]+>|\([0-9]+(, ?[0-9]+)?\))?$");
    name.as_str().is_some_and(|name| form.is_match(name))
}

fn is_own_header(name: &str) -> bool {
    const OWN: &str = "label format columns hidden_columns read_json_by_line strip_outer_array jsonpaths json_root \
        fuzzy_parse num_as_string strict_mode max_filter_ratio where partitions temporary_partitions merge_type delete \
        timezone timeout two_phase_commit group_commit partial_columns unique_key_update_mode compress_type sql \
        partial_update_new_key_behavior function_column.sequence_col line_delimiter authorization expect host \
        content-length transfer-encoding";
    OWN.split_whitespace().any(|own| own.eq_ignore_ascii_case(name))
}

pub fn loaders() -> Rules {
    vec![
        (
            "sinks[].loader",
            holds(
                Some("!has(self.replicas) || !has(self.autoscaling)"),
                |loader| !has(loader, "replicas") || !has(loader, "autoscaling"),
                "set either replicas or autoscaling",
            ),
        ),
        ("sinks[].loader.replicas", Check::Range(1, MAX_REPLICAS)),
        (
            "sinks[].loader.autoscaling",
            holds(
                Some("self.minReplicas <= self.maxReplicas"),
                |it| it["minReplicas"].as_u64() <= it["maxReplicas"].as_u64(),
                "minReplicas must not be more than maxReplicas",
            ),
        ),
        ("sinks[].loader.autoscaling.minReplicas", Check::Range(1, MAX_REPLICAS)),
        ("sinks[].loader.autoscaling.maxReplicas", Check::Range(1, MAX_REPLICAS)),
        ("sinks[].loader.autoscaling.targetLag", Check::Time(Duration::secs(1), Duration::secs(24 * 3600))),
        ("sinks[].loader.batch.maxRows", Check::Range(1, 1_000_000)),
        ("sinks[].loader.batch.maxBytes", Check::Range(1, 1 << 30)),
        ("sinks[].loader.batch.maxWait", Check::Time(Duration::secs(0), HOUR)),
        ("sinks[].loader.maxInFlight", Check::Range(1, 64)),
        (
            "sinks[].loader.retry",
            holds(
                None,
                |it| crate::validate::duration(&it["minBackoff"]) <= crate::validate::duration(&it["maxBackoff"]),
                "minBackoff must not be longer than maxBackoff",
            ),
        ),
        ("sinks[].loader.retry.minBackoff", Check::Time(Duration::millis(1), HOUR)),
        ("sinks[].loader.retry.maxBackoff", Check::Time(Duration::millis(1), HOUR)),
        ("sinks[].loader.retry.reportAfter", Check::Range(1, 1000)),
        ("sinks[].loader.retry.requestTimeout", Check::Time(Duration::millis(1), HOUR)),
    ]
}
