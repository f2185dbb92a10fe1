//! The Doris double keeps Doris's contract. Tests that use `Doris::shared` also hold a real cluster to it.

mod access;
mod loads;
mod releases;
mod tables;

use anyhow::{Context, Result};
use reqwest::blocking::{RequestBuilder, Response};
use serde_json::{Value, json};
use syncline_tests::*;

const COLUMNS: &str = "id,name,price,day,at,version,__DORIS_DELETE_SIGN__";
const LAYOUT: &str = "UNIQUE KEY(id) DISTRIBUTED BY HASH(id) BUCKETS 1";
const ONE_REPLICA: &str = r#"PROPERTIES ("replication_num" = "1")"#;

struct Target<'a> {
    doris: &'a Doris,
    database: String,
}

impl<'a> Target<'a> {
    fn create(doris: &'a Doris) -> Result<Self> {
        let database = unique("db");
        doris.sql(&format!("CREATE DATABASE {database}"))?;
        doris.sql(&format!(
            r#"CREATE TABLE {database}.t (id TINYINT NOT NULL, name VARCHAR(6), price DECIMAL(30,2), day DATE,
               at DATETIME(3), version BIGINT NOT NULL) {LAYOUT}
               PROPERTIES ("replication_num" = "1", "function_column.sequence_col" = "version")"#
        ))?;
        Ok(Self { doris, database })
    }

    fn at_frontend(&self) -> RequestBuilder {
        self.put(&format!("{}/api/{}/t/_stream_load", self.doris.url, self.database))
    }

    fn put(&self, url: &str) -> RequestBuilder {
        self.doris.http.put(url).basic_auth(&self.doris.user, Some(&self.doris.password))
    }

    fn send(&self, overrides: &[(&str, &str)], body: Vec<u8>) -> Result<Response> {
        let redirect = self.at_frontend().header("expect", "100-continue").send()?;
        let mut backend: reqwest::Url = redirect.headers().get("location").context("no redirect")?.to_str()?.parse()?;
        let _ = (backend.set_username(""), backend.set_password(None));
        let usual = [("format", "json"), ("read_json_by_line", "true"), ("strict_mode", "true"), ("columns", COLUMNS)];
        let kept = usual.iter().filter(|(name, _)| overrides.iter().all(|(overridden, _)| overridden != name));
        let request = kept
            .chain(overrides)
            .fold(self.put(backend.as_str()), |request, (name, value)| request.header(*name, *value));
        Ok(request.body(body).send()?)
    }

    fn load(&self, overrides: &[(&str, &str)], rows: &[Value]) -> Result<Value> {
        Ok(self.send(overrides, lines(rows))?.json()?)
    }

    /// With `{t}` for the table.
    fn sql(&self, statement: &str) -> Result<Value> {
        Ok(json!(self.doris.sql(&statement.replace("{t}", &format!("{}.t", self.database)))?))
    }

    #[track_caller]
    fn refuses(&self, statement: &str, reason: &str) {
        let refusal = self.sql(statement).expect_err(statement).to_string();
        assert!(refusal.contains(reason), "{refusal}");
    }

    fn select(&self, columns: &str) -> Result<Value> {
        self.sql(&format!("SELECT {columns} FROM {{t}} ORDER BY id"))
    }

    fn label_state(&self, label: &str) -> Result<Value> {
        let request =
            self.doris.http.get(format!("{}/api/{}/get_load_state?label={label}", self.doris.url, self.database));
        Ok(request.basic_auth(&self.doris.user, Some(&self.doris.password)).send()?.json::<Value>()?["data"].take())
    }
}

fn double_of(release: DorisRelease) -> Result<DorisDouble> {
    DorisDouble::with(DorisSettings { release, ..DorisSettings::default() })
}

#[track_caller]
fn assert_failed(reply: &Value, reason: &str) {
    assert!(reply["Status"] == "Fail" && reply["Message"].to_string().contains(reason), "{reply}");
}

fn lines(rows: &[Value]) -> Vec<u8> {
    rows.iter().map(|row| format!("{row}\n")).collect::<String>().into()
}

fn row(id: i32, version: i32, name: &str) -> Value {
    json!({"id": id, "version": version, "name": name, "__DORIS_DELETE_SIGN__": 0})
}

fn deletion(id: i32, version: i32) -> Value {
    json!({"id": id, "version": version, "__DORIS_DELETE_SIGN__": 1})
}
