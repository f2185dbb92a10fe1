use std::process::Command;

use anyhow::Result;
use syncline_tests::{
    stack::{install::repository, process::output, scratch},
    *,
};

/// It installs the last commit, and not the files as they are.
#[test]
fn a_binary_installed_from_git_runs_a_pipeline_outside_the_checkout() -> Result<()> {
    let (root, url) = (scratch::dir("install")?, format!("file://{}", repository().display()));
    let mut cargo = Command::new("cargo");
    cargo.current_dir(&root).args(["install", "--locked", "--debug", "--git", &url, "syncline", "--root", "."]);
    output(cargo.arg("--target-dir").arg(repository().join("target/install")))?;

    let (orders, search) = (Orders::create(MySql::shared()?.database()?, 100)?, Search::opensearch()?);
    let manifest = Manifest::new(&orders.database, Kafka::shared()?).table(Orders::TABLE).search_sink("search", search);
    let as_saved_on_windows = format!("\u{feff}# orders\n{}", manifest.to_yaml()).replace('\n', "\r\n");
    std::fs::write(root.path().join("orders.yaml"), as_saved_on_windows)?;
    let mut run = Command::new(root.path().join("bin/syncline"));
    run.current_dir(&root).args(["run", "-f", "orders.yaml"]);
    let _pipeline = stack::process::Daemon::spawn(run, &root.path().join("log"))?;
    wait_equal(&orders.database, Orders::TABLE, &search.index(&manifest.target(Orders::TABLE)))
}
