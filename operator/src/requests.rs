//! Re-copies, approvals and verifications asked for with the plugin. They live in annotations, so that the spec stays as Git has it.

use kube::ResourceExt;
use serde::de::DeserializeOwned;
use syncline_crds::{Invalid, Recopy, SyncPipeline};

pub const RECOPY: &str = "syncline.dev/recopy";
pub const APPROVALS: &str = "syncline.dev/approvals";
pub const VERIFY: &str = "syncline.dev/verify";

#[derive(Clone, serde::Deserialize, serde::Serialize)]
pub struct VerifyRequest {
    pub id: String,
    pub repair: bool,
}

pub fn read<T: DeserializeOwned>(pipeline: &SyncPipeline, annotation: &str) -> Result<Vec<T>, Invalid> {
    let Some(json) = pipeline.annotations().get(annotation) else { return Ok(Vec::new()) };
    serde_json::from_str(json).map_err(|error| Invalid {
        path: format!("metadata.annotations[{annotation}]"),
        message: format!("{error}: remove the annotation, and ask again with `kubectl syncline`"),
    })
}

/// The pipeline as its pods are to see it.
pub fn merged(pipeline: &SyncPipeline) -> Result<SyncPipeline, Invalid> {
    let mut merged = pipeline.clone();
    let is_new = |asked: &Recopy| pipeline.spec.recopy.iter().all(|recopy| recopy.id != asked.id);
    merged.spec.recopy.extend(read(pipeline, RECOPY)?.into_iter().filter(is_new));
    merged.spec.approvals.extend(read(pipeline, APPROVALS)?);
    merged.spec.approvals.sort();
    merged.spec.approvals.dedup();
    Ok(merged)
}
