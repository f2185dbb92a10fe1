//! Elasticsearch and OpenSearch.
//!
//! Rows are written through an alias of the index, with `require_alias`. Without that, a write to an index that someone
//! has deleted would silently create it again, with a guessed mapping and none of the older rows.

mod bulk;
mod client;
mod conflicts;
mod date_format;
mod documents;
mod fields;
mod fit;
mod flat;
mod index;
mod lifecycle;
mod login;
mod mapping;
mod reason;
mod source;
mod tuning;

use std::sync::Arc;

use async_trait::async_trait;
use reqwest::Method;
use serde_json::{Value, json};
use syncline_crds::{
    Index, SyncPipeline,
    report::{Problem, Reason},
};

use self::client::{Client, alias_of};
pub use self::mapping::unmatched;
use super::{
    Capabilities, Encoder, Failure, Progress, Sink, Target, TargetChange, TargetStatus, Targets, Tuning, WriteRequest,
    Writer, expected_targets,
};
use crate::{config::Config, state::TargetInfo};

struct Elasticsearch {
    client: Arc<Client>,
    spec: syncline_crds::Sink,
    index: Index,
}

pub fn open(config: &Config, sink: &syncline_crds::Sink, spec: &syncline_crds::Elasticsearch) -> Result<Sink, Problem> {
    let can = Capabilities {
        name_of: index_name,
        max_id_bytes: bulk::MAX_ID_BYTES,
        writes_default_ids: true,
        ..Capabilities::default()
    };
    let client = Arc::new(Client::new(config, sink, spec)?);
    let store = Arc::new(Elasticsearch { client: client.clone(), spec: sink.clone(), index: spec.index.clone() });
    Ok(Sink { can, writer: store.clone(), targets: store, rows: client })
}

impl Elasticsearch {
    fn options(&self, target: &Target) -> &Index {
        target.epoch.entry(&self.spec).and_then(|entry| entry.index.as_ref()).unwrap_or(&self.index)
    }
}

fn index_name(target: &str) -> String {
    let name = target.to_lowercase().replace(|c: char| c.is_control() || r#"\/*?"<>| ,#:"#.contains(c), "_");
    if name.starts_with(['-', '_', '+', '.']) { format!("t{name}") } else { name }
}

#[async_trait]
impl Writer for Elasticsearch {
    fn encoder(&self, target: &Target) -> Box<dyn Encoder> {
        Box::new(bulk::BulkLines::new(target))
    }

    fn channel(&self, _: &Target) -> String {
        String::new()
    }

    async fn write(&self, request: &WriteRequest) -> Result<Vec<(usize, Failure)>, Failure> {
        bulk::send(&self.client, request.body.clone(), request.rows).await
    }

    async fn ping(&self) -> Result<(), Failure> {
        self.client.ping().await.map(drop)
    }

    async fn check(&self, pipeline: &SyncPipeline) -> Result<Vec<Problem>, Failure> {
        const NEEDED: [&str; 3] = ["manage", "read", "write"];
        let indices = expected_targets(pipeline, &self.spec).into_iter().map(|target| index_name(&target));
        let names: Vec<_> = indices.flat_map(|index| [alias_of(&index), index]).collect();
        let request = self.client.request(Method::POST, &["_security", "user", "_has_privileges"]);
        let answer = self.client.send(request.json(&json!({"index": [{"names": names, "privileges": NEEDED}]}))).await;
        // Only Elasticsearch with security turned on can tell. Amazon answers as it does to a wrong login.
        let held: Value = answer.ok().and_then(|answer| serde_json::from_slice(&answer.body).ok()).unwrap_or_default();
        let lacks = |name: &&String| NEEDED.iter().any(|privilege| held["index"][name][privilege] == false);
        let lacking: Vec<_> = names.iter().filter(lacks).collect();
        let grant = json!({"names": lacking, "privileges": NEEDED});
        let message = format!("the Elasticsearch user lacks privileges: add {grant} to the `indices` of its role");
        let mut problems = self.client.check_addresses().await?;
        problems.extend((!lacking.is_empty()).then(|| Problem::new(Reason::SinkAccessDenied, message)));
        Ok(problems)
    }
}

#[async_trait]
impl Targets for Elasticsearch {
    async fn inspect(&self, target: &Target) -> Result<TargetStatus, Failure> {
        index::inspect(&self.client, target, self.options(target)).await
    }

    async fn apply(&self, target: &Target, change: TargetChange<'_>) -> Result<Progress, Failure> {
        let (client, name, options) = (&self.client, &target.name, self.options(target));
        match change {
            TargetChange::Prepare => index::prepare(client, target, options).await?,
            TargetChange::BeginFill => lifecycle::begin_fill(client, name).await?,
            TargetChange::Finish { is_approved } => {
                return lifecycle::finish(client, target, options, is_approved).await;
            }
            TargetChange::RecopyRecorded => tuning::note_recopy_recorded(client, name).await?,
            TargetChange::LeaveAlias => lifecycle::leave_alias(client, target).await?,
            TargetChange::Drop => drop(client.call(Method::DELETE, &[name], None).await?),
            TargetChange::DropColumns(_) | TargetChange::EditColumns(_) => {}
        }
        Ok(Progress::Done)
    }

    /// Only the indices that have the alias which rows are written through.
    async fn list(&self, prefix: &str) -> Result<Vec<String>, Failure> {
        let found = self.client.call(Method::GET, &[&format!("{}*", index_name(prefix)), "_alias"], None).await?;
        let indices = found.as_object().into_iter().flat_map(|indices| indices.values());
        let aliases = indices.filter_map(|index| index["aliases"].as_object()).flat_map(|aliases| aliases.keys());
        Ok(aliases.filter_map(|alias| alias.strip_suffix(client::ALIAS_SUFFIX)).map(Into::into).collect())
    }

    async fn info(&self, target: &Target) -> Result<TargetInfo, Failure> {
        let forms = index::surveyed(&self.client, target, self.options(target)).await?.forms;
        Ok(TargetInfo { forms, ..TargetInfo::default() })
    }

    async fn review(&self, target: &Target) -> Result<Vec<String>, Failure> {
        Ok(index::surveyed(&self.client, target, self.options(target)).await?.notes)
    }

    async fn tune(&self, target: &Target, applies: bool) -> Result<Tuning, Failure> {
        tuning::tune(&self.client, target, self.options(target), applies).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_never_reaches_other_indices() {
        assert_eq!(index_name("Shop_订单"), "shop_订单");
        assert_eq!(index_name("a,b*/<c>"), "a_b___c_");
        assert_eq!(index_name("_all"), "t_all");
        assert_eq!(index_name(".."), "t..");
    }
}
