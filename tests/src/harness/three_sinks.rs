//! `examples/three-sinks.yaml` on the shared servers, over a table of orders.

use std::time::Duration;

use anyhow::Result;

use crate::{Doris, Kafka, Manifest, MySql, Orders, Replica, Search, SourceTable, compare, wait_until};

pub struct ThreeSinks {
    pub orders: Orders,
    pub manifest: Manifest,
    /// In the order of [`Self::NAMES`].
    pub sinks: [Box<dyn Replica>; 3],
}

impl ThreeSinks {
    pub const NAMES: [&str; 3] = ["olap", "search", "opensearch"];

    pub fn prepare(rows: u64) -> Result<Self> {
        let orders = Orders::create(MySql::shared()?.database()?, rows)?;
        let (doris, elasticsearch, opensearch) = (Doris::shared()?, Search::elasticsearch()?, Search::opensearch()?);
        let name = &*orders.database.name;
        let manifest = Manifest::example("three-sinks.yaml", &orders.database, Kafka::shared()?)?
            .named_after_database()
            .doris_at(0, doris)
            .set("/spec/sinks/0/doris/database", name)
            .set("/spec/sinks/1/elasticsearch/url", &*elasticsearch.url)
            .set("/spec/sinks/2/elasticsearch/url", &*opensearch.url);
        let sinks: [Box<dyn Replica>; 3] = [
            Box::new(doris.table(name, name)),
            Box::new(Orders::create_index(elasticsearch, name)?),
            Box::new(opensearch.index(name)),
        ];
        Ok(Self { orders, manifest, sinks })
    }

    /// Waits until every sink equals the table, which must be quiet.
    pub fn wait_equal(&self) -> Result<()> {
        let source = SourceTable::read(&self.orders.database, Orders::TABLE)?;
        self.sinks.iter().try_for_each(|sink| {
            wait_until(Duration::from_secs(600), &format!("{} to equal MySQL", sink.describe()), || {
                let (found, expected) = (sink.count()?, source.rows.len());
                anyhow::ensure!(found == expected, "it has {found} rows, and MySQL has {expected}");
                compare(&source, sink.as_ref())
            })
        })
    }
}
