//! `kubectl syncline`. It reads only the pipeline itself, so it works wherever `kubectl get` does.

mod drawing;
mod output;
mod pipeline;
mod recopy;
mod verify;

use std::ffi::OsStr;
use std::process::ExitCode;

use anyhow::bail;
use futures::{StreamExt, TryStreamExt};
use jiff::Timestamp;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Config};
use syncline_crds::{Recopy, SyncPipeline};

use self::output::{Output, print, show};
use self::pipeline::{REQUESTS_KEPT, edit, get};
use crate::requests;

/// Looks at SyncPipelines, and asks them for one-off work without changing their spec.
#[derive(Debug, clap::Parser)]
#[command(name = "kubectl-syncline", bin_name = "kubectl syncline", version)]
pub struct Plugin {
    #[command(subcommand)]
    command: Command,
    /// The default is the context's
    #[arg(short, long, global = true)]
    namespace: Option<String>,
    /// The kubeconfig context to use
    #[arg(long, global = true)]
    context: Option<String>,
    /// The kubeconfig file to use
    #[arg(long, global = true)]
    kubeconfig: Option<std::path::PathBuf>,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// Draws a pipeline stage by stage, with rates, lag and the bottleneck
    Status {
        name: String,
        /// Draws it again whenever it changes
        #[arg(short, long)]
        watch: bool,
        #[arg(short, long, value_enum, default_value_t = Output::Text)]
        output: Output,
    },
    /// Copies tables again under live traffic, and sweeps rows that the source no longer has
    Recopy {
        name: String,
        /// database.table, where * is a wildcard; the default is every table
        #[arg(long = "table")]
        tables: Vec<String>,
        /// Each --table is a regular expression
        #[arg(long)]
        regex: bool,
        /// The default is every sink
        #[arg(long = "sink")]
        sinks: Vec<String>,
        /// Copies only the rows that went to the dead-letter topic
        #[arg(long)]
        dead_letters: bool,
    },
    /// Compares each sink with its source. Exits with 0 if they are equal, 1 if not, and 2 if it can't tell
    Verify {
        name: String,
        /// Copies the rows that differ again
        #[arg(long)]
        repair: bool,
    },
    /// Lets copies, sweeps, schema changes or merges go ahead; `status` lists those that wait
    Approve {
        name: String,
        #[arg(required = true)]
        ids: Vec<String>,
    },
}

impl Plugin {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let api = self.connect().await?;
        let done = match self.command {
            Command::Verify { ref name, repair } => {
                return Ok(verify::follow(api, name, repair, &self.kubectl_options()).await.unwrap_or_else(|error| {
                    eprintln!("error: {error:#}");
                    ExitCode::from(syncline_crds::Outcome::CouldNotTell.exit_code())
                }));
            }
            Command::Status { name, watch: false, output } => show(&get(&api, &name).await?, output, false),
            Command::Status { name, watch: true, output } => {
                get(&api, &name).await?;
                let mut versions = watcher::watch_object(api, &name).default_backoff().into_stream().boxed();
                while let Some(version) = versions.next().await {
                    match version {
                        Ok(Some(pipeline)) => show(&pipeline, output, true)?,
                        Ok(None) => bail!("the pipeline {name} was deleted"),
                        Err(error) => eprintln!("trying again: {error}"),
                    }
                }
                Ok(())
            }
            Command::Recopy { name, tables, regex, sinks, dead_letters } => {
                let recopy = Recopy {
                    id: format!("kubectl-{}", Timestamp::now().as_millisecond()),
                    tables,
                    regex,
                    sinks,
                    dead_letters,
                };
                recopy::ask(&api, &name, &recopy).await
            }
            Command::Approve { name, ids } => {
                let status = get(&api, &name).await?.status.unwrap_or_default();
                let of_sources = status.sources.iter().flat_map(|source| &source.pending_approvals);
                let pending: Vec<_> =
                    status.sinks.iter().flat_map(|sink| &sink.pending_approvals).chain(of_sources).collect();
                let mut approved = String::new();
                for id in &ids {
                    let Some(approval) = pending.iter().find(|approval| approval.id == *id) else {
                        bail!(
                            "nothing waits for the approval `{id}`: `kubectl syncline status {name}` lists what does"
                        );
                    };
                    approved += &format!("approved {id}: {}\n", approval.message);
                }
                edit(&api, &name, requests::APPROVALS, |list: &mut Vec<String>| {
                    // A column is shown only for as long as its approval is there.
                    let old = list.len().saturating_sub(REQUESTS_KEPT);
                    list.extract_if(..old, |id| !id.starts_with("show-")).for_each(drop);
                    list.extend_from_slice(&ids);
                })
                .await?;
                print(&approved)
            }
        };
        done.map(|()| ExitCode::SUCCESS)
    }

    /// What leads `kubectl` to the same cluster.
    fn kubectl_options(&self) -> Vec<&OsStr> {
        let context = self.context.iter().flat_map(|context| ["--context", context].map(OsStr::new));
        context.chain(self.kubeconfig.iter().flat_map(|file| ["--kubeconfig".as_ref(), file.as_os_str()])).collect()
    }

    async fn connect(&self) -> anyhow::Result<Api<SyncPipeline>> {
        let options = KubeConfigOptions { context: self.context.clone(), ..Default::default() };
        let config = match &self.kubeconfig {
            Some(file) => Config::from_custom_kubeconfig(Kubeconfig::read_from(file)?, &options).await?,
            None if self.context.is_some() => Config::from_kubeconfig(&options).await?,
            None => Config::infer().await?,
        };
        let namespace = self.namespace.clone().unwrap_or_else(|| config.default_namespace.clone());
        Ok(Api::namespaced(config.try_into()?, &namespace))
    }
}
