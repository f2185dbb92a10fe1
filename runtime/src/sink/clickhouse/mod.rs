//! ClickHouse, over HTTP. Every change is an insert into a ReplacingMergeTree, which keeps each key's highest version;
//! a delete is a row with its `_syncline_removed` set. Queries see that outcome with FINAL.

mod client;
mod composite;
mod encoder;
mod errors;
mod exact_json;
mod floats;
mod replicas;
mod rows;
mod schema;
mod table;
mod types;
mod years;

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use serde_json::Value;
use syncline_crds::{OutOfRangeDates, SyncPipeline, report::Problem};

use self::{client::QueryClient, replicas::Replicas, schema::Tables};
use super::{Capabilities, Encoder, Failure, Sink, Target, WriteRequest, Writer};
use crate::config::Config;

pub fn open(config: &Config, sink: &syncline_crds::Sink, spec: &syncline_crds::ClickHouse) -> Result<Sink, Problem> {
    let name_of = |target: &str| target.replace(|c: char| !c.is_alphanumeric() && c != '-', "_");
    // Each insert makes a part that ClickHouse must later merge.
    let default_wait = Duration::from_secs(1);
    let can =
        Capabilities { name_of, default_wait, drops_columns: true, edits_columns: true, ..Capabilities::default() };
    let replicas = Arc::new(Replicas::new(QueryClient::new(config, sink, spec)?, sink, spec));
    let tables = Arc::new(Tables { replicas: replicas.clone(), dates: spec.out_of_range_dates });
    Ok(Sink { can, writer: tables.clone(), targets: tables, rows: replicas })
}

#[async_trait]
impl Writer for Tables {
    fn encoder(&self, target: &Target) -> Box<dyn Encoder> {
        encoder::encoder(target)
    }

    async fn write(&self, request: &WriteRequest) -> Result<Vec<(usize, Failure)>, Failure> {
        self.replicas.insert(&request.channel, request.body.clone()).await.map(|()| Vec::new())
    }

    async fn ping(&self) -> Result<(), Failure> {
        self.replicas.client.rows::<Value>("SELECT 1".into()).await.map(drop)
    }

    async fn check(&self, _: &SyncPipeline) -> Result<Vec<Problem>, Failure> {
        let mut problems = self.replicas.client.http.check_addresses().await;
        problems.extend(self.replicas.check().await?);
        Ok(problems)
    }

    async fn advice(&self) -> Result<Vec<String>, Failure> {
        let features = schema::features(&self.replicas).await?;
        let stored =
            if self.dates == Some(OutOfRangeDates::SetNull) { "NULL" } else { "the nearest date that it holds" };
        let dates = features.calendar.is_short().then(|| {
            format!("this ClickHouse lacks dates outside the years 1900 to 2299, so 9999-12-31 is stored as {stored}")
        });
        let json = (!features.has_json_type).then(|| {
            "this ClickHouse is older than 25.8, so children and columns cast to json are stored as text".into()
        });
        Ok(dates.into_iter().chain(json).collect())
    }
}
