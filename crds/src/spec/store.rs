//! Each kind of store: how to reach it, and what only it has.

use std::{borrow::Cow, collections::BTreeMap};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use super::{SecretRef, Tls, is_default};
use crate::Duration;

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Doris {
    /// A frontend's HTTP address.
    pub url: String,
    /// A backend's HTTP address, for when the one that the frontend redirects to can't be reached.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub backend_url: Option<String>,
    /// The database that holds the targets.
    pub database: String,
    /// The name to log in with.
    pub user: String,
    /// The user's password.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub password: Option<SecretRef>,
    #[serde(default)]
    pub tls: Tls,
    /// The zone in which a TIMESTAMP is stored, since Doris has no type for an instant. The default is UTC.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time_zone: Option<String>,
    /// What each load's label starts with. The default is `syncline`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label_prefix: Option<String>,
    /// Further Stream Load headers. Those that decide what is stored are refused.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, String>,
    /// How tables are created, unless an entry of `tables` says.
    #[serde(default, skip_serializing_if = "is_default")]
    pub table: DorisTable,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct DorisTable {
    /// Partitions the table by a NOT NULL date column, which joins its key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub partition_by: Option<PartitionBy>,
    /// The default is `AUTO`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub buckets: Option<u32>,
    /// The default is 3, or the number of backends if that is less.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<u8>,
    /// Further `PROPERTIES`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub properties: BTreeMap<String, String>,
    /// By column, the Doris type to give it, such as `JSON` or `VARCHAR(40)`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub types: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PartitionBy {
    /// The column's name.
    pub column: String,
    /// What one partition covers.
    pub every: Period,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum Period {
    Day,
    Week,
    Month,
    Year,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Elasticsearch {
    /// A node's or a load balancer's HTTP address.
    pub url: String,
    /// The name to log in with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    /// The user's password.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub password: Option<SecretRef>,
    /// An API key in its encoded form, in place of a user and password.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub api_key: Option<SecretRef>,
    #[serde(default)]
    pub tls: Tls,
    /// How many copies of a shard must be active for a write: a number in quotes, or `all`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wait_for_active_shards: Option<String>,
    /// How indices are created, unless an entry of `tables` says.
    #[serde(default, skip_serializing_if = "is_default")]
    pub index: Index,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Index {
    /// As in a request that creates an index.
    #[serde(skip_serializing_if = "is_default")]
    pub settings: JsonObject,
    /// As in a request that creates an index. Columns that it leaves out get the usual fields.
    #[serde(skip_serializing_if = "is_default")]
    pub mappings: JsonObject,
    /// A new number rebuilds the target as `<name>-r<revision>`, and then points `<name>` at that in one step.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<u32>,
    /// Bodies of searches to run on a rebuilt index before it takes over.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warmup: Vec<JsonObject>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct JsonObject(pub serde_json::Map<String, serde_json::Value>);

impl JsonSchema for JsonObject {
    fn schema_name() -> Cow<'static, str> {
        "JsonObject".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Redis {
    /// `redis://host:port`, or `rediss://` for TLS, with an optional `/database`. Any node of a cluster will do.
    pub url: String,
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

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum RedisValue {
    #[default]
    Json,
    Hash,
}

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

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct HBase {
    /// A Thrift2 gateway: `thrift://host:9090`, `thrift+framed://`, or `http://` or `https://` for its HTTP mode.
    pub url: String,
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
