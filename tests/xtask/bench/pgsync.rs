//! PGSync's first copy of the shop's orders, with their items, from MySQL into OpenSearch.

use std::{
    fmt, fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;
use serde_json::{Value, json};
use syncline_tests::{
    Database, MySql, Search,
    stack::{
        install,
        process::{Daemon, output},
    },
};

use super::contenders::Running;

pub const VERSION: &str = "7.3.0";
/// It can't read a POINT, and gives a SET or a TINYINT(1) as MySQL does.
pub const ORDER_COLUMNS: [&str; 6] = ["id", "user_id", "status", "paid", "attrs", "placed_at"];
const ITEM_COLUMNS: [&str; 5] = ["id", "product_id", "sku", "quantity", "price"];

#[derive(Clone, Copy)]
pub struct Settings {
    documents_per_request: u32,
    threads: u32,
    compresses: bool,
}

/// Its defaults come first.
pub const SETTINGS: [Settings; 4] = [
    Settings { documents_per_request: 5000, threads: 4, compresses: true },
    Settings { documents_per_request: 5000, threads: 4, compresses: false },
    Settings { documents_per_request: 1000, threads: 4, compresses: false },
    Settings { documents_per_request: 1000, threads: 2, compresses: false },
];

impl fmt::Display for Settings {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { documents_per_request, threads, compresses } = self;
        let compression = if *compresses { "compressed" } else { "uncompressed" };
        write!(out, "{documents_per_request} documents on each of {threads} threads, {compression}")
    }
}

/// There is no buyer or product. On MySQL, this version repeats a row for every other row that shares either.
fn schema(database: &str, index: &str) -> Value {
    let relationship = json!({"variant": "object", "type": "one_to_many"});
    let items = json!({
        "schema": database, "table": "t_item", "label": "items", "columns": ITEM_COLUMNS, "relationship": relationship,
    });
    let nodes = json!({"schema": database, "table": "t_order", "columns": ORDER_COLUMNS, "children": [items]});
    json!([{"database": database, "index": index, "nodes": nodes}])
}

pub fn install() -> Result<PathBuf> {
    install::once(&format!("pgsync-{VERSION}"), |dir| {
        output(Command::new(install::python()?.join("bin/python")).args(["-m", "venv"]).arg(dir))?;
        output(Command::new(dir.join("bin/pip")).args(["install", "--quiet", &format!("pgsync=={VERSION}")])).map(drop)
    })
}

/// Fills an index that exists.
pub fn start(database: &Database, search: &Search, index: &str, settings: Settings) -> Result<Running> {
    let program = install()?.join("bin/pgsync");
    Running::other(|dir: &Path| {
        fs::write(dir.join("schema.json"), schema(&database.name, index).to_string())?;
        let mut command = Command::new(program);
        // Without the caller's environment it knows of no proxy, cloud or other server.
        command.env_clear().current_dir(dir).args(["--config", "schema.json"]).envs([
            ("AWS_EC2_METADATA_DISABLED", "true".into()),
            ("GENERAL_LOGGING_LEVEL", "WARNING".into()),
            ("PG_DRIVER", "pymysql".into()),
            ("PG_HOST", database.address.ip().to_string()),
            ("PG_PORT", database.address.port().to_string()),
            ("PG_USER", MySql::USER.into()),
            ("PG_PASSWORD", MySql::PASSWORD.into()),
            // A copy needs no queue.
            ("REDIS_URL", format!("unix://{}/none", dir.display())),
            ("OPENSEARCH", "true".into()),
            ("ELASTICSEARCH_URL", search.url.clone()),
            ("ELASTICSEARCH_TIMEOUT", "120".into()),
            ("ELASTICSEARCH_CHUNK_SIZE", settings.documents_per_request.to_string()),
            ("ELASTICSEARCH_THREAD_COUNT", settings.threads.to_string()),
            ("ELASTICSEARCH_HTTP_COMPRESS", settings.compresses.to_string()),
        ]);
        Daemon::spawn(command, &dir.join("log"))
    })
}
