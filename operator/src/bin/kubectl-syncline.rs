use std::process::ExitCode;

use clap::Parser;
use syncline_operator::plugin::Plugin;

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    match Plugin::parse().run().await {
        Ok(code) => code,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
