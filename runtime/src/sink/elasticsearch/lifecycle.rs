//! What is done to an index while it is first filled, and when that is over.
//!
//! The refresh interval to go back to is kept in the index's own `_meta`, so any loader can restore it after a crash.

use reqwest::Method;
use serde_json::{Map, Value, json};
use syncline_crds::Index;

use super::client::Client;
use crate::sink::{Failure, Progress, Target, epoch::revision_suffix};

pub const SAVED_INTERVAL: &str = "syncline_refresh_interval";
const INTERVAL_WHILE_FILLING: &str = "30s";

/// The index's `_meta`, and its own refresh interval.
pub async fn read(client: &Client, name: &str) -> Result<(Map<String, Value>, Value), Failure> {
    let found = client.call(Method::GET, &[name], None).await?;
    let index = found.as_object().and_then(|indices| indices.values().next()).unwrap_or(&Value::Null);
    Ok((
        index["mappings"]["_meta"].as_object().cloned().unwrap_or_default(),
        index["settings"]["index"]["refresh_interval"].clone(),
    ))
}

pub async fn begin_fill(client: &Client, name: &str) -> Result<(), Failure> {
    // Its refresh interval is fixed.
    if client.is_collection() {
        return Ok(());
    }
    let (mut meta, interval) = read(client, name).await?;
    meta.entry(SAVED_INTERVAL).or_insert(json!([interval]));
    client.put(&[name, "_mapping"], json!({"_meta": meta})).await?;
    client.put(&[name, "_settings"], json!({"index.refresh_interval": INTERVAL_WHILE_FILLING})).await
}

pub async fn finish(client: &Client, target: &Target, options: &Index, is_approved: bool) -> Result<Progress, Failure> {
    let name = &target.name;
    let (mut meta, _) = read(client, name).await?;
    if let Some(saved) = meta.remove(SAVED_INTERVAL) {
        client.put(&[name, "_settings"], json!({"index.refresh_interval": saved[0]})).await?;
        client.refresh(name).await?;
        client.put(&[name, "_mapping"], json!({"_meta": meta})).await?;
    }
    let layout = &target.epoch.layout;
    let Some(public) = layout.revision.and_then(|revision| name.strip_suffix(&revision_suffix(revision))) else {
        return Ok(Progress::Done);
    };
    let holders = client.indices(public).await?;
    if holders.keys().eq([name]) {
        if let Some(alias) = layout.alias.as_ref().filter(|alias| holders[name]["aliases"].get(alias).is_none()) {
            client.put(&[name, "_alias", alias], json!({})).await?;
        }
        return Ok(Progress::Done);
    }
    if holders.contains_key(public) && !is_approved {
        return Ok(Progress::NeedsApproval(public.into()));
    }
    for search in &options.warmup {
        client.call(Method::POST, &[name, "_search"], Some(&json!(search))).await?;
    }
    let aliases = || [public].into_iter().chain(layout.alias.as_deref());
    let mut actions = Vec::new();
    for (holder, about) in holders.iter().filter(|(holder, _)| *holder != name) {
        if holder == public {
            actions.push(json!({"remove_index": {"index": holder}}));
            continue;
        }
        let held = aliases().filter(|alias| about["aliases"].get(alias).is_some());
        actions.extend(held.map(|alias| json!({"remove": {"index": holder, "alias": alias}})));
    }
    actions.extend(aliases().map(|alias| json!({"add": {"index": name, "alias": alias}})));
    client.call(Method::POST, &["_aliases"], Some(&json!({"actions": actions}))).await?;
    Ok(Progress::Swapped(format!("{public} now points at {name}")))
}

/// A name that has become an alias of its own rebuild is left alone.
pub async fn leave_alias(client: &Client, target: &Target) -> Result<(), Failure> {
    let (name, found) = (&target.name, client.indices(&target.name).await?);
    let held = |alias: &&String| found.get(name).is_some_and(|index| index["aliases"].get(alias).is_some());
    let Some(alias) = target.epoch.layout.alias.as_ref().filter(held) else { return Ok(()) };
    remove_alias(client, name, alias).await
}

pub async fn remove_alias(client: &Client, index: &str, alias: &str) -> Result<(), Failure> {
    let actions = json!({"actions": [{"remove": {"index": index, "alias": alias}}]});
    client.call(Method::POST, &["_aliases"], Some(&actions)).await.map(drop)
}
