//! References to Secrets. A manifest never holds a secret's value.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Kafka, Sink, SinkKind, Source, SyncPipelineSpec};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "a reference like {secretKeyRef: {name, key}}")]
pub struct SecretRef {
    pub secret_key_ref: SecretKeyRef,
}

/// One key of a Secret in the pipeline's namespace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SecretKeyRef {
    /// The Secret's name.
    pub name: String,
    /// The key within it.
    pub key: String,
}

/// Certificates, in PEM.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Tls {
    /// The authority that signed the server's certificate. The default is the system's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ca: Option<SecretRef>,
    /// A client certificate, for mutual TLS.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cert: Option<SecretRef>,
    /// The client certificate's private key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<SecretRef>,
}

impl Tls {
    fn secrets(&self) -> impl Iterator<Item = &SecretRef> {
        [&self.ca, &self.cert, &self.key].into_iter().flatten()
    }
}

impl Source {
    pub fn secrets(&self) -> Vec<&SecretRef> {
        let tls = &self.mysql.tls;
        [&self.mysql.password, &tls.ca, &tls.cert, &tls.key].into_iter().flatten().collect()
    }
}

impl Kafka {
    pub fn secrets(&self) -> Vec<&SecretRef> {
        self.tls
            .iter()
            .flat_map(Tls::secrets)
            .chain(self.sasl.iter().flat_map(|sasl| [&sasl.password].into_iter().chain(&sasl.session_token)))
            .collect()
    }
}

impl Sink {
    pub fn secrets(&self) -> Vec<&SecretRef> {
        match self.kind() {
            Some(SinkKind::Doris(doris)) => doris.password.iter().chain(doris.tls.secrets()).collect(),
            Some(SinkKind::Elasticsearch(es)) => {
                es.password.iter().chain(&es.api_key).chain(es.tls.secrets()).collect()
            }
            Some(SinkKind::Redis(redis)) => redis.password.iter().chain(redis.tls.secrets()).collect(),
            Some(SinkKind::ClickHouse(it)) => it.password.iter().chain(it.tls.secrets()).collect(),
            Some(SinkKind::HBase(hbase)) => hbase.password.iter().chain(hbase.tls.secrets()).collect(),
            None => Vec::new(),
        }
    }
}

impl SyncPipelineSpec {
    pub fn secrets(&self) -> Vec<&SecretRef> {
        let (sources, sinks) =
            (self.sources.iter().flat_map(Source::secrets), self.sinks.iter().flat_map(Sink::secrets));
        sources.chain(self.kafka.secrets()).chain(sinks).chain(&self.hash_key).collect()
    }
}
