//! The operator's command line, which the chart fills in from its values.

use std::net::SocketAddr;
use std::time::Duration;

use humantime::parse_duration;
use k8s_openapi::api::core::v1::{LocalObjectReference, PodSecurityContext, ResourceRequirements};
use serde::Deserialize;

use crate::autoscaler::Windows;

/// Reconciles SyncPipelines into readers and loaders.
#[derive(Clone, Debug, clap::Parser)]
#[command(name = "syncline-operator", version)]
pub struct Settings {
    /// The image and the defaults of the pipelines' pods, as JSON
    #[arg(long, value_parser = |json: &str| serde_json::from_str::<PodDefaults>(json))]
    pub pods: PodDefaults,
    /// A namespace to watch; the default is all
    #[arg(long = "watch-namespace")]
    pub namespaces: Vec<String>,
    /// Tells this cluster's pipelines from others of the same name on one Kafka; the default is a namespace's uid
    #[arg(long)]
    pub cluster_name: Option<String>,
    /// Where /metrics and /healthz are served
    #[arg(long, default_value = "0.0.0.0:8080")]
    pub listen: SocketAddr,
    /// This replica's name, in the Lease and in Events
    #[arg(long, env = "POD_NAME")]
    pub identity: String,
    /// The Lease for leader election, in the operator's own namespace
    #[arg(long, default_value = "syncline-operator")]
    pub lease_name: String,
    /// How long a dead leader is waited for
    #[arg(long, default_value = "15s", value_parser = parse_duration)]
    pub lease_duration: Duration,
    /// How often each pod's report is read
    #[arg(long, default_value = "5s", value_parser = parse_duration)]
    pub poll_period: Duration,
    /// The least time between status writes that change only rates, lag or wording
    #[arg(long, default_value = "10s", value_parser = parse_duration)]
    pub status_period: Duration,
    /// How often the status of an idle pipeline is written
    #[arg(long, default_value = "5m", value_parser = parse_duration)]
    pub refresh_period: Duration,
    /// How long a running pod may give no report
    #[arg(long, default_value = "30s", value_parser = parse_duration)]
    pub unresponsive_after: Duration,
    /// How long a pipeline may be not ready, for a cause that could pass, before it is Stalled
    #[arg(long, default_value = "5m", value_parser = parse_duration)]
    pub stalled_after: Duration,
    /// How long deleting a pipeline's topics may take, before they are left
    #[arg(long, default_value = "5m", value_parser = parse_duration)]
    pub cleanup_deadline: Duration,
    #[command(flatten)]
    pub windows: Windows,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct PodDefaults {
    pub image: String,
    pub image_pull_policy: Option<String>,
    pub image_pull_secrets: Option<Vec<LocalObjectReference>>,
    pub security_context: Option<PodSecurityContext>,
    pub reader_resources: Option<ResourceRequirements>,
    pub loader_resources: Option<ResourceRequirements>,
}
