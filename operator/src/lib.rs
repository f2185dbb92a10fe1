//! The operator and the kubectl plugin.
//!
//! The operator never writes `spec`, reads a Secret, or connects to a database or broker: all that it knows comes from
//! the pods' reports, and pipelines run on without it. `controller` does the I/O. Each pass goes through the pure
//! modules in this order: `workload`, `observation`, `sizing` (with `autoscaler`), `diagnosis`, `status`.

pub mod autoscaler;
mod controller;
mod diagnosis;
#[cfg(test)]
mod fixtures;
mod leader;
mod metrics;
mod observation;
pub mod plugin;
mod pod_health;
mod requests;
mod settings;
mod sizing;
mod status;
mod verification;
mod wording;
mod workload;

use std::sync::Arc;

use anyhow::Context;
pub use settings::Settings;
use tokio::signal::unix::{SignalKind, signal};

/// Runs until SIGTERM, or until the lease is lost.
pub async fn run(settings: Settings) -> anyhow::Result<()> {
    let client = kube::Client::try_default().await.context("connecting to the API server")?;
    let listener = tokio::net::TcpListener::bind(settings.listen).await.context("binding --listen")?;
    let metrics = Arc::new(metrics::Metrics::default());
    let election = leader::Election::join(client.clone(), &settings).await?;
    let mut terminate = signal(SignalKind::terminate())?;

    let lead = async {
        election.win().await;
        tracing::info!("leading");
        metrics.leader.set(1);
        tokio::select! {
            error = election.lose() => Err(error),
            result = controller::run(client, settings, metrics.clone()) => result,
        }
    };
    tokio::select! {
        result = lead => return result,
        result = metrics::serve(listener, metrics.clone()) => return result,
        _ = terminate.recv() => {}
    }
    election.resign().await
}
