//! What only ClickHouse has.

mod columns;
mod documents;
mod replicas;
mod tables;

use std::net::SocketAddr;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use syncline_tests::*;

use super::rig::*;

const SINK: &str = "clickhouse";

/// A pipeline whose only sink is at this address.
fn rig_at(address: SocketAddr, schema: &str) -> Result<Rig> {
    let mut rig = Rig::new(schema)?;
    rig.manifest = Store::ClickHouse.add_sink(rig.manifest.clone().unset("/spec/sinks"), address)?;
    rig.set("/spec/sinks/0/loader", json!({"batch": {"maxWait": "50ms"}, "retry": {"maxBackoff": "500ms"}}));
    Ok(rig)
}

/// The source's table `t` on its way into one server.
struct Subject<'a> {
    rig: Rig,
    house: &'a ClickHouse,
    /// The target, with its database.
    table: String,
}

impl<'a> Subject<'a> {
    fn new(house: &'a ClickHouse, schema: &str) -> Result<Self> {
        let rig = rig_at(house.address, schema)?;
        let table = house.table(rig.manifest.name(), &rig.manifest.target("t")).name;
        Ok(Self { rig, house, table })
    }

    /// As a user would, with our two columns after these.
    fn create(&self, columns: &str, clauses: &str) -> Result<()> {
        self.house.sql(&format!("CREATE DATABASE `{}`", self.rig.manifest.name()))?;
        let (table, own) = (&self.table, "_syncline_version UInt64, _syncline_removed UInt8");
        let engine = "ReplacingMergeTree(_syncline_version, _syncline_removed)";
        self.house.sql(&format!("CREATE TABLE {table} ({columns}, {own}) ENGINE = {engine} {clauses}")).map(drop)
    }

    /// Waits until the expression has these values, in the order of `id`.
    fn wait_values(&self, expression: &str, expected: Value) -> Result<()> {
        wait_until(PATIENCE, expression, || {
            let rows =
                self.house.sql(&format!("SELECT {expression} AS value FROM {} FINAL ORDER BY id", self.table))?;
            let found = Value::from_iter(rows.into_iter().map(|mut row| row["value"].take()));
            ensure!(found == expected, "it gives {found}");
            Ok(())
        })
    }

    fn type_of(&self, column: &str) -> Result<String> {
        let columns = self.house.sql(&format!("DESCRIBE {}", self.table))?;
        let column = columns.iter().find(|row| row["name"] == column).context("there is no such column")?;
        Ok(column["type"].as_str().unwrap_or_default().into())
    }
}

fn verifies(rig: &Rig) -> Result<()> {
    rig.wait_until_settled()?;
    verify_says(&rig.manifest, 0, "0 rows missing, 0 extra, 0 different")
}
