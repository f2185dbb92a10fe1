//! `kubectl syncline`. It reads only the pipeline itself, so it works wherever `kubectl get` does.

mod drawing;
mod recopy;
mod verify;

use std::io::{IsTerminal, Write};
use std::process::ExitCode;

use anyhow::{Context, bail};
use futures::{StreamExt, TryStreamExt};
use jiff::Timestamp;
use kube::api::{Patch, PatchParams};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Config, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use syncline_crds::{Recopy, SyncPipeline};

use crate::requests;

/// Older requests have long been carried out, and make room in the annotation.
const REQUESTS_KEPT: usize = 32;
const ATTEMPTS: usize = 5;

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
    /// Lets sweeps, schema changes or merges go ahead; `status` lists those that wait
    Approve {
        name: String,
        #[arg(required = true)]
        ids: Vec<String>,
    },
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Output {
    Text,
    /// The status; with --watch, one line per change
    Json,
}

impl Plugin {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let api = self.connect().await?;
        let done = match self.command {
            Command::Verify { ref name, repair } => {
                return Ok(self.verify(api, name, repair).await.unwrap_or_else(|error| {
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
            Command::Recopy { name, tables, sinks, dead_letters } => {
                let recopy = Recopy {
                    id: format!("kubectl-{}", Timestamp::now().as_millisecond()),
                    tables,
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

async fn get(api: &Api<SyncPipeline>, name: &str) -> anyhow::Result<SyncPipeline> {
    let found = api.get_opt(name).await.context("reading the pipeline")?;
    let namespace = api.namespace().unwrap_or_default();
    found.with_context(|| format!("there is no SyncPipeline `{name}` in the namespace {namespace}"))
}

fn show(pipeline: &SyncPipeline, output: Output, watching: bool) -> anyhow::Result<()> {
    let text = match output {
        Output::Text if watching && std::io::stdout().is_terminal() => {
            const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";
            format!("{CLEAR_SCREEN}{}", drawing::draw(pipeline, Timestamp::now()))
        }
        Output::Text => drawing::draw(pipeline, Timestamp::now()),
        Output::Json if watching => serde_json::to_string(&pipeline.status)?,
        Output::Json => serde_json::to_string_pretty(&pipeline.status)?,
    };
    print(&(text + "\n"))
}

/// Unlike `print!`, this does not panic when the reader of a pipe has gone.
fn print(text: &str) -> anyhow::Result<()> {
    Ok(std::io::stdout().write_all(text.as_bytes())?)
}

async fn append<T>(api: &Api<SyncPipeline>, name: &str, annotation: &str, new: &[T]) -> anyhow::Result<()>
where
    T: Clone + Serialize + DeserializeOwned,
{
    edit(api, name, annotation, |list: &mut Vec<T>| {
        list.drain(..list.len().saturating_sub(REQUESTS_KEPT));
        list.extend_from_slice(new);
    })
    .await
}

async fn edit<T>(
    api: &Api<SyncPipeline>,
    name: &str,
    annotation: &str,
    change: impl Fn(&mut Vec<T>),
) -> anyhow::Result<()>
where
    T: Serialize + DeserializeOwned,
{
    for _ in 0..ATTEMPTS {
        let pipeline = get(api, name).await?;
        let mut list: Vec<T> = requests::read(&pipeline, annotation)?;
        change(&mut list);
        let annotations = json!({annotation: serde_json::to_string(&list)?});
        let patch = json!({"metadata": {"resourceVersion": pipeline.resource_version(), "annotations": annotations}});
        let params = PatchParams { field_manager: Some("kubectl-syncline".into()), ..PatchParams::default() };
        match api.patch(name, &params, &Patch::Merge(patch)).await {
            Err(kube::Error::Api(status)) if status.is_conflict() => {}
            patched => return patched.map(drop).context("annotating the pipeline"),
        }
    }
    bail!("the pipeline keeps changing: try again")
}
