//! Every rule that a spec must meet beyond its shape, stated once: `validate` checks this table, and the CRD's bounds
//! and CEL rules are generated from it.

pub(crate) mod across;
mod kafka;
mod sinks;

use std::sync::LazyLock;

use regex_lite::Regex;
use serde_json::Value;

use crate::Duration;

/// A rule for the fields at `path` below `spec`. `[]` stands for each item of a list, and a leading `*` for any parent.
pub(crate) struct Rule {
    pub path: &'static str,
    pub check: Check,
}

impl Rule {
    pub fn at(path: &str) -> impl Iterator<Item = &'static Check> {
        let applies =
            move |rule: &&Rule| rule.path.strip_prefix('*').map_or(rule.path == path, |it| path.ends_with(it));
        RULES.iter().filter(applies).map(|rule| &rule.check)
    }
}

pub(crate) enum Check {
    Range(u64, u64),
    /// The number of items in a list, or of entries in a map.
    Count(usize, usize),
    /// The number of characters.
    Length(usize, usize),
    Time(Duration, Duration),
    /// No two items of a list have the same value in this field.
    UniqueBy(&'static str),
    Matches(Regex, &'static str),
    /// The API server checks `cel`, which may be laxer than `holds` to stay within its budget.
    Holds {
        cel: Option<&'static str>,
        holds: fn(&Value) -> bool,
        message: &'static str,
    },
    /// About a change, so only the API server can check it.
    Transition {
        cel: &'static str,
        message: &'static str,
    },
}

pub(crate) const MAX_NAME_LENGTH: usize = 63;
const MAX_PARTITIONS: u64 = 1024;
const MAX_REPLICAS: u64 = MAX_PARTITIONS / 2;
const MAX_EXPRESSION_LENGTH: usize = 4096;
const HOUR: Duration = Duration::secs(3600);

pub(crate) const LABEL: &str = "^[a-z0-9]([-a-z0-9]*[a-z0-9])?$";
pub(crate) const SUBDOMAIN: &str = "^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$";
const DATA_KEY: &str = "^[.]?[-A-Za-z0-9_][-A-Za-z0-9_.]*$";
const TABLE: &str = "^[^.]+[.].";
const TABLE_FORM: &str = "write it as database.table, where * is a wildcard";

pub(crate) static RULES: LazyLock<Vec<Rule>> = LazyLock::new(|| {
    let rules = [
        sources(),
        tables(),
        transforms(),
        kafka::kafka(),
        sinks::sinks(),
        sinks::stores(),
        sinks::loaders(),
        shared(),
    ];
    rules.into_iter().flatten().map(|(path, check)| Rule { path, check }).collect()
});

type Rules = Vec<(&'static str, Check)>;

pub(crate) fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the rules' patterns are constants")
}

fn matches(pattern: &str, message: &'static str) -> Check {
    Check::Matches(regex(pattern), message)
}

fn holds(cel: Option<&'static str>, holds: fn(&Value) -> bool, message: &'static str) -> Check {
    Check::Holds { cel, holds, message }
}

fn name() -> Check {
    matches(LABEL, "use lower-case letters, digits and '-', starting and ending with a letter or digit")
}

fn has(object: &Value, field: &str) -> bool {
    object.get(field).is_some()
}

fn keys(map: &Value) -> impl Iterator<Item = &str> {
    map.as_object().into_iter().flatten().map(|(key, _)| key.as_str())
}

fn sources() -> Rules {
    vec![
        ("sources", Check::Count(1, 128)),
        ("sources", Check::UniqueBy("name")),
        ("sources[].name", Check::Length(1, MAX_NAME_LENGTH)),
        ("sources[].name", name()),
        ("*.host", Check::Length(1, 253)),
        (
            "*.host",
            matches(
                "^[-A-Za-z0-9_.]+$|^[0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]*$",
                "give only a host name or an IP address; the port has its own field",
            ),
        ),
        ("*.port", Check::Range(1, 65535)),
        ("sources[].mysql.tls", client_certificate()),
        ("sources[].serverId", Check::Range(1, u32::MAX as u64)),
        ("sources[].transactionalId", Check::Length(1, 255)),
        ("sources[].startFrom", Check::Length(1, 16384)),
        (
            "sources[].startFrom",
            holds(
                Some("self in ['initial', 'latest', 'earliest', 'snapshotOnly'] || self.contains(':')"),
                |text| text.as_str().is_some_and(is_start),
                "write initial, latest, earliest, snapshotOnly, a GTID set, file:position, or a timestamp like \
                 2025-01-31T08:00:00Z",
            ),
        ),
        ("sources[].snapshot.chunkRows", Check::Range(1, 1_000_000)),
        ("sources[].snapshot.parallelism", Check::Range(1, 64)),
        ("sources[].snapshot.maxRowsPerSecond", Check::Range(1, 1_000_000_000)),
    ]
}

fn is_start(text: &str) -> bool {
    static GTIDS: LazyLock<Regex> =
        LazyLock::new(|| regex(r"(?i)^\s*[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}((:[a-z_]\w*)?:\d+(-\d+)?)+\s*$"));
    static POSITION: LazyLock<Regex> = LazyLock::new(|| regex(r"^[^:]+[.]\d+:\d+$"));
    matches!(text, "initial" | "latest" | "earliest" | "snapshotOnly")
        || text.split(',').all(|gtids| GTIDS.is_match(gtids))
        || POSITION.is_match(text)
        || text.parse::<jiff::Timestamp>().is_ok()
}

fn tables() -> Rules {
    vec![
        ("tables", Check::Count(1, 2000)),
        ("tables[].from", Check::Length(3, 129)),
        ("tables[].from", matches(TABLE, TABLE_FORM)),
        ("tables[].to", Check::Length(1, 255)),
        ("tables[].exclude", Check::Count(0, 256)),
        ("tables[].exclude[]", Check::Length(3, 129)),
        ("tables[].exclude[]", exclusion()),
        ("sinks[].tables[].exclude[]", exclusion()),
        ("tables[].key", Check::Count(0, 16)),
        ("tables[].key[]", Check::Length(1, 64)),
        ("recopy", Check::Count(0, 64)),
        ("recopy", Check::UniqueBy("id")),
        ("recopy[].id", Check::Length(1, 128)),
        ("recopy[].tables", Check::Count(0, 256)),
        ("recopy[].tables[]", Check::Length(3, 129)),
        ("recopy[].tables[]", matches(TABLE, TABLE_FORM)),
        ("recopy[].sinks", Check::Count(0, 32)),
        ("approvals", Check::Count(0, 256)),
        ("approvals[]", Check::Length(1, 512)),
    ]
}

fn transforms() -> Rules {
    vec![
        ("tables[].filter", Check::Length(1, MAX_EXPRESSION_LENGTH)),
        ("tables[].columns.computed", Check::Count(0, 256)),
        ("tables[].columns.computed[].name", Check::Length(1, 64)),
        ("tables[].columns.computed[].expression", Check::Length(1, MAX_EXPRESSION_LENGTH)),
        (
            "tables[].columns",
            holds(None, |it| !has(it, "include") || !has(it, "exclude"), "give either include or exclude"),
        ),
        (
            "tables[].function",
            holds(None, |it| has(it, "file") != has(it, "configMapKeyRef"), "give either configMapKeyRef or file"),
        ),
        (
            "tables[].function.configMapKeyRef",
            holds(
                None,
                |it| {
                    let fits = |field: &str, pattern| it[field].as_str().is_some_and(|it| regex(pattern).is_match(it));
                    fits("name", SUBDOMAIN) && fits("key", DATA_KEY)
                },
                "give the name of a ConfigMap in the pipeline's own namespace, and one of its keys",
            ),
        ),
        ("tables[].lookups", Check::Count(0, 8)),
        (
            "tables[].lookups[].from",
            holds(
                None,
                |name| is_pattern(name) && name.as_str().is_some_and(|name| !name.contains('*')),
                "write it as database.table, with no wildcard",
            ),
        ),
        ("tables[].lookups[].match", Check::Count(1, 16)),
        ("tables[].lookups[].columns", Check::Count(1, 256)),
        ("tables[].lookups[].cacheSize", Check::Range(1, 1 << 34)),
        ("tables[].lookups[].refreshRowsPerSecond", Check::Range(1, 1_000_000)),
    ]
}

fn is_pattern(text: &Value) -> bool {
    text.as_str().and_then(crate::TablePattern::parse).is_some()
}

/// An exclusion may match no table, so one in SQL's or a regular expression's syntax would silently let its table out.
fn exclusion() -> Check {
    let is_plain = |text: &Value| {
        let is_name = |name: &str| name.trim() == name && !name.contains(|it| "`'\"%,;|\\^[]?.".contains(it));
        text.as_str().and_then(crate::TablePattern::parse).is_some_and(|it| is_name(it.database) && is_name(it.table))
    };
    holds(
        None,
        is_plain,
        "write it as database.table, one to an item, with no quotes or spaces around the names. The only wildcard is *, \
         which can also stand for punctuation in a name",
    )
}

fn time_zone() -> Check {
    let is_zone = |name: &Value| name.as_str().is_some_and(|name| crate::units::zone_for_layout(name).is_some());
    holds(None, is_zone, "give a zone's name, such as Asia/Shanghai, or an offset, such as +08:00 or GMT+8")
}

fn shared() -> Rules {
    vec![
        ("*.user", Check::Length(1, 256)),
        ("*.secretKeyRef.name", Check::Length(1, 253)),
        ("*.secretKeyRef.name", matches(SUBDOMAIN, "give the name of a Secret in the pipeline's own namespace")),
        ("*.secretKeyRef.key", Check::Length(1, 253)),
        ("*.secretKeyRef.key", matches(DATA_KEY, "give a key of the Secret: letters, digits, '-', '_' and '.'")),
        ("timeZone", time_zone()),
        ("sinks[].doris.timeZone", time_zone()),
        (
            "verify.schedule",
            holds(
                None,
                |it| {
                    it.as_str()
                        .is_some_and(|it| it.split_whitespace().count() <= 5 && it.parse::<croner::Cron>().is_ok())
                },
                "write a cron expression of five fields, such as `0 3 * * *`",
            ),
        ),
        ("*.pod.labels", Check::Count(0, 64)),
        (
            "*.pod.labels",
            holds(
                None,
                |labels| !keys(labels).any(|key| key.starts_with("syncline.dev/") || OWN_LABELS.contains(&key)),
                "the operator sets the labels syncline.dev/* and app.kubernetes.io/name, component and managed-by: \
                 choose others",
            ),
        ),
        ("*.pod.annotations", Check::Count(0, 64)),
        (
            "*.pod.annotations",
            holds(
                None,
                |it| !keys(it).any(|key| key.starts_with("syncline.dev/") || key.contains(".security.")),
                "the annotations syncline.dev/* are the operator's, and *.security.* would change the pod's \
                 confinement: remove them",
            ),
        ),
    ]
}

const OWN_LABELS: [&str; 3] = ["app.kubernetes.io/name", "app.kubernetes.io/component", "app.kubernetes.io/managed-by"];

fn client_certificate() -> Check {
    holds(Some("has(self.cert) == has(self.key)"), |tls| has(tls, "cert") == has(tls, "key"), "give both cert and key")
}
