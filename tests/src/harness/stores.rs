//! Every kind of sink behind one face, for the tests that all of them must pass.

use std::net::SocketAddr;

use anyhow::Result;
use serde_json::json;

use crate::{ClickHouse, Doris, HBase, Manifest, Replica, Search, Valkey};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Store {
    Doris,
    /// A double of one of `DorisSettings::FLAVOURS`.
    DorisAs(&'static str),
    Elasticsearch,
    OpenSearch,
    /// These two are in Valkey, and the next two in Redis itself.
    RedisJson,
    RedisHash,
    Redis8Json,
    Redis8Hash,
    ClickHouse,
    HBase,
}

impl Store {
    /// As a sink's name.
    pub fn name(self) -> String {
        match self {
            Self::DorisAs(_) => Self::Doris.name(),
            _ => format!("{self:?}").to_lowercase(),
        }
    }

    /// The shared cluster, for a store that is a Doris.
    pub fn doris(self) -> Result<&'static Doris> {
        if let Self::DorisAs(flavour) = self { Doris::shared_as(flavour) } else { Doris::shared() }
    }

    /// The shared server's.
    pub fn address(self) -> Result<SocketAddr> {
        let of = |url: &str| Ok(url.trim_start_matches("http://").parse()?);
        match self {
            Self::Doris | Self::DorisAs(_) => of(&self.doris()?.url),
            Self::Elasticsearch => of(&Search::elasticsearch()?.url),
            Self::OpenSearch => of(&Search::opensearch()?.url),
            Self::RedisJson | Self::RedisHash => Ok(Valkey::shared()?.nodes[0]),
            Self::Redis8Json | Self::Redis8Hash => Ok(Valkey::shared_redis()?.nodes[0]),
            Self::ClickHouse => Ok(ClickHouse::shared()?.address),
            Self::HBase => Ok(HBase::shared()?.address),
        }
    }

    /// Adds a sink that reaches the store at `address`. Its database or namespace has the pipeline's name.
    pub fn add_sink(self, manifest: Manifest, address: SocketAddr) -> Result<Manifest> {
        let (http, redis, own) =
            (format!("http://{address}"), format!("redis://{address}"), manifest.name().to_owned());
        let (field, store) = match self {
            Self::Doris | Self::DorisAs(_) => {
                return Ok(manifest.doris_sink(&self.name(), &Doris { url: http, ..self.doris()?.clone() }));
            }
            Self::Elasticsearch | Self::OpenSearch => ("elasticsearch", json!({"url": http})),
            Self::RedisJson | Self::Redis8Json => ("redis", json!({"url": redis})),
            Self::RedisHash | Self::Redis8Hash => {
                ("redis", json!({"url": redis, "value": "Hash", "key": "hash:{_target}:{_key}"}))
            }
            Self::ClickHouse => ("clickhouse", json!({"url": http, "database": own})),
            Self::HBase => ("hbase", json!({"url": format!("thrift://{address}"), "namespace": own})),
        };
        Ok(manifest.push("/spec/sinks", json!({"name": self.name(), field: store})))
    }

    pub fn replica(self, manifest: &Manifest, target: &str) -> Result<Box<dyn Replica>> {
        Ok(match self {
            Self::Doris | Self::DorisAs(_) => Box::new(self.doris()?.table(manifest.name(), target)),
            Self::Elasticsearch => Box::new(Search::elasticsearch()?.index(target)),
            Self::OpenSearch => Box::new(Search::opensearch()?.index(target)),
            Self::RedisJson => Box::new(Valkey::shared()?.keys(&format!("{target}:*"), false)),
            Self::RedisHash => Box::new(Valkey::shared()?.keys(&format!("hash:{target}:*"), true)),
            Self::Redis8Json => Box::new(Valkey::shared_redis()?.keys(&format!("{target}:*"), false)),
            Self::Redis8Hash => Box::new(Valkey::shared_redis()?.keys(&format!("hash:{target}:*"), true)),
            Self::ClickHouse => Box::new(ClickHouse::shared()?.table(manifest.name(), target)),
            Self::HBase => Box::new(HBase::shared()?.table(manifest.name(), target)),
        })
    }
}
