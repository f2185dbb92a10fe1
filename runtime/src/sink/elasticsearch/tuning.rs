//! Brings an index that exists into line with the manifest's `index` and `alias`.
//!
//! The index's `_meta` holds what was last applied. So only an edit is applied, and not what a lifecycle policy or a
//! person has changed since; and what an edit takes out is known.

use std::collections::BTreeMap;

use reqwest::Method;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use syncline_crds::Index;

use super::{
    client::Client,
    fields::existing_field,
    lifecycle::{self, SAVED_INTERVAL, remove_alias},
    mapping::survey,
};
use crate::sink::{Failure, Target, Tuning};

const APPLIED: &str = "syncline_applied";
/// Set in the request that changes the mapping, so that no crash can come between the two.
const NEEDS_COPY: &str = "syncline_needs_copy";
const FIX: &str = "Undo that edit, or rebuild the index with a new index.revision";
/// How the names start of the settings that an open index can't change.
const STATIC_SETTINGS: &str = "number_of_shards routing_partition_size codec mode analysis. similarity. sort. \
                               soft_deletes. store. shard.check_on_startup load_fixed_bitset_filters_eagerly";
/// The parameters that a field can't change, each with the value that the server does not show.
const FIXED_PARAMETERS: [(&str, &str); 11] = [
    ("type", "object"),
    ("analyzer", "default"),
    ("normalizer", ""),
    ("null_value", ""),
    ("index", "true"),
    ("enabled", "true"),
    ("store", "false"),
    ("term_vector", "no"),
    ("index_phrases", "false"),
    ("doc_values", "true"),
    ("format", "strict_date_optional_time||epoch_millis"),
];

#[derive(Default, PartialEq, Deserialize, Serialize)]
struct IndexOptions {
    /// By their names, without `index.`.
    settings: BTreeMap<String, Value>,
    mappings: Map<String, Value>,
    alias: Option<String>,
}

pub async fn tune(client: &Client, target: &Target, options: &Index, applies: bool) -> Result<Tuning, Failure> {
    let (found, mut tuning) = (client.indices(&target.name).await?, Tuning::default());
    let Some((index, live)) = found.iter().next() else { return Ok(tuning) };
    let mut meta = live["mappings"]["_meta"].as_object().cloned().unwrap_or_default();
    let applied = meta.get(APPLIED).and_then(Value::as_str).and_then(|text| serde_json::from_str(text).ok());
    let mut applied: IndexOptions = applied.unwrap_or_default();
    let alias = target.epoch.layout.alias.clone();
    let wanted = IndexOptions { settings: flat(&json!(options.settings)), mappings: options.mappings.0.clone(), alias };
    tuning.needs_copy = meta.contains_key(NEEDS_COPY);
    if wanted == applied {
        return Ok(tuning);
    }
    let (recorded, mut settings) = (json!(applied).to_string(), flat(&live["settings"]));
    if let Some(saved) = meta.get(SAVED_INTERVAL) {
        settings.insert("refresh_interval".into(), saved[0].clone());
    }
    let cannot = |what: &str, cause: &str| format!("index {index} can't take the manifest's {what}: {cause}. {FIX}");

    let edits = edited_settings(&applied.settings, &wanted.settings, &settings);
    let is_static = |name: &&String| STATIC_SETTINGS.split_whitespace().any(|start| name.starts_with(start));
    let (fixed, free): (Map<_, _>, Map<_, _>) = edits.into_iter().partition(|(name, _)| is_static(&name));
    let names = |settings: &Map<String, Value>| settings.keys().cloned().collect::<Vec<_>>().join(", ");
    let prefixed = free.iter().map(|(name, value)| (format!("index.{name}"), value.clone())).collect();
    match refusal(client, &[index, "_settings"], prefixed, applies && !free.is_empty()).await? {
        Some(cause) => tuning.obstacles.push(cannot("index.settings", &cause)),
        None => {
            tuning.changes.extend((!free.is_empty()).then(|| format!("set {} of index {index}", names(&free))));
            // The end of a fill must not bring the former interval back.
            if let Some((saved, interval)) = meta.get_mut(SAVED_INTERVAL).zip(free.get("refresh_interval")) {
                *saved = json!([interval]);
            }
            let is_settled = |name: &String| !fixed.contains_key(name);
            applied.settings.retain(|name, _| !is_settled(name));
            applied.settings.extend(wanted.settings.into_iter().filter(|(name, _)| is_settled(name)));
        }
    }
    if !fixed.is_empty() {
        tuning.obstacles.push(cannot("index.settings", &format!("{} is fixed once an index exists", names(&fixed))));
    }

    if applied.mappings != wanted.mappings {
        let mut mappings = with_usual_fields(target, live, &applied.mappings, &wanted.mappings)?;
        let own_meta = mappings.remove("_meta");
        let conflicts = conflicts("", &json!(mappings), &live["mappings"]);
        let (mut body, is_sent) = (json!(mappings), applies && !mappings.is_empty());
        body["_meta"] = json!(meta);
        body["_meta"][NEEDS_COPY] = true.into();
        let refused = refusal(client, &[index, "_mapping"], body, is_sent).await?;
        if let Some(cause) = refused.or((!applies && !conflicts.is_empty()).then(|| conflicts.join("; "))) {
            tuning.obstacles.push(cannot("index.mappings", &cause));
        } else {
            let is_changed = match applies {
                true => {
                    let now = client.call(Method::GET, &[index], None).await?;
                    without_meta(&now[index]["mappings"]) != without_meta(&live["mappings"])
                }
                false => adds_to(&json!(mappings), &live["mappings"]),
            };
            tuning.needs_copy |= is_changed;
            tuning.changes.extend(is_changed.then(|| format!("update the mapping of index {index}")));
            meta.extend(own_meta.as_ref().and_then(Value::as_object).cloned().unwrap_or_default());
            applied.mappings = wanted.mappings;
        }
    }

    let former = std::mem::replace(&mut applied.alias, wanted.alias);
    let is_dropped = |alias: &String| applied.alias.as_ref() != Some(alias) && live["aliases"].get(alias).is_some();
    if let Some(alias) = former.filter(is_dropped) {
        tuning.changes.push(format!("remove the alias {alias} from index {index}"));
        if applies {
            remove_alias(client, index, &alias).await?;
        }
    }
    let record = json!(applied).to_string();
    if applies && record != recorded {
        meta.insert(APPLIED.into(), record.into());
        meta.extend(tuning.needs_copy.then(|| (NEEDS_COPY.into(), true.into())));
        client.put(&[index, "_mapping"], json!({"_meta": meta})).await?;
    }
    Ok(tuning)
}

pub async fn note_recopy_recorded(client: &Client, name: &str) -> Result<(), Failure> {
    let (mut meta, _) = lifecycle::read(client, name).await?;
    meta.remove(NEEDS_COPY);
    client.put(&[name, "_mapping"], json!({"_meta": meta})).await
}

fn without_meta(mappings: &Value) -> BTreeMap<&String, &Value> {
    mappings.as_object().into_iter().flatten().filter(|(name, _)| *name != "_meta").collect()
}

/// Why the server refuses the body, if that is sent.
async fn refusal(client: &Client, path: &[&str], body: Value, is_sent: bool) -> Result<Option<String>, Failure> {
    match if is_sent { client.put(path, body).await } else { Ok(()) } {
        Err(Failure::Refused(cause)) => Ok(Some(cause.split_whitespace().collect::<Vec<_>>().join(" "))),
        outcome => outcome.map(|()| None),
    }
}

/// As the server shows a value.
fn as_text(value: &Value) -> Value {
    match value {
        Value::Array(items) => items.iter().map(as_text).collect(),
        Value::Bool(_) | Value::Number(_) => value.to_string().into(),
        other => other.clone(),
    }
}

fn flat(settings: &Value) -> BTreeMap<String, Value> {
    let (mut flat, mut open) = (BTreeMap::new(), vec![(String::new(), settings)]);
    while let Some((path, value)) = open.pop() {
        match value.as_object() {
            Some(members) => open.extend(members.iter().map(|(name, value)| (format!("{path}{name}."), value))),
            None => drop(flat.insert(path.trim_start_matches("index.").trim_end_matches('.').into(), as_text(value))),
        }
    }
    // The server takes this one, and does not show it.
    flat.remove("number_of_routing_shards");
    flat
}

/// Null gives a setting its default again.
fn edited_settings(
    applied: &BTreeMap<String, Value>,
    wanted: &BTreeMap<String, Value>,
    live: &BTreeMap<String, Value>,
) -> Map<String, Value> {
    let value = |settings: &BTreeMap<String, Value>, name: &str| settings.get(name).cloned().unwrap_or_default();
    let names = applied.keys().chain(wanted.keys());
    let edited = names.filter(|name| [applied, live].iter().all(|old| value(old, name) != value(wanted, name)));
    edited.map(|name| (name.clone(), value(wanted, name))).collect()
}

/// A column whose field the manifest no longer gives should have the usual one.
fn with_usual_fields(
    target: &Target,
    index: &Value,
    applied: &Map<String, Value>,
    wanted: &Map<String, Value>,
) -> Result<Map<String, Value>, Failure> {
    let (applied, mut mappings) = (json!(applied), wanted.clone());
    let usual = survey(target, &json!({"settings": index["settings"]}), &Value::Null).usable()?.missing;
    let unlisted = usual
        .into_iter()
        .filter(|(name, _)| existing_field(&applied, name).is_some() && existing_field(&json!(wanted), name).is_none());
    for (name, field) in unlisted {
        if let Value::Object(properties) = mappings.entry("properties").or_insert_with(|| json!({})) {
            properties.insert(name, field);
        }
    }
    Ok(mappings)
}

/// Each field or sub-field of `wanted`, with the one of that name in `live`.
fn fields<'a>(wanted: &'a Value, live: &'a Value) -> impl Iterator<Item = (&'a String, &'a Value, Option<&'a Value>)> {
    let members = |kind: &str| wanted[kind].as_object().into_iter().flatten();
    let properties = members("properties").map(|(name, field)| (name, field, existing_field(live, name)));
    properties.chain(members("fields").map(|(name, field)| (name, field, live["fields"].get(name))))
}

/// What the server is sure to refuse.
fn conflicts(parent: &str, wanted: &Value, live: &Value) -> Vec<String> {
    let mut found = Vec::new();
    for (name, new, old) in fields(wanted, live) {
        let Some(old) = old else { continue };
        let conflict = FIXED_PARAMETERS.iter().find_map(|(parameter, unshown)| {
            let shown = |field: &Value| field.get(parameter).map_or_else(|| json!(unshown), as_text);
            let (from, to) = (shown(old), shown(new));
            // Whether text has doc values, or dates a format, by default depends on their type.
            let is_sure = !["doc_values", "format"].contains(parameter)
                || ["keyword", "long", "date"].contains(&new["type"].as_str()?);
            (from != to && is_sure)
                .then(|| format!("the {parameter} of field {parent}{name} is {from}, and can't become {to}"))
        });
        found.extend(conflict.into_iter().chain(conflicts(&format!("{parent}{name}."), new, old)));
    }
    found
}

fn adds_to(wanted: &Value, live: &Value) -> bool {
    let is_changed = |(name, value): (&String, &Value)| {
        !["properties", "fields"].contains(&name.as_str())
            && FIXED_PARAMETERS.iter().all(|(fixed, _)| fixed != name)
            && as_text(value) != as_text(&live[name])
    };
    wanted.as_object().into_iter().flatten().any(is_changed)
        || fields(wanted, live).any(|(_, new, old)| old.is_none_or(|old| adds_to(new, old)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_edit_that_the_index_lacks_is_sent() {
        let applied = flat(&json!({"number_of_replicas": 2, "max_result_window": 50, "index.priority": 1}));
        let wanted = flat(&json!({"index": {"number_of_replicas": 2, "number_of_shards": 3, "priority": 7}}));
        let live =
            json!({"number_of_replicas": "0", "number_of_shards": "3", "max_result_window": "50", "priority": "1"});
        let edits = edited_settings(&applied, &wanted, &flat(&json!({"index": live})));
        assert_eq!(Value::from(edits), json!({"max_result_window": null, "priority": "7"}));
    }

    #[test]
    fn a_default_that_is_spelt_out_is_no_conflict() {
        let live = json!({"properties": {"a": {"properties": {"b": {"type": "text"}}}}});
        let check = |field: Value| {
            let wanted = json!({"properties": {"a.b": field}});
            (conflicts("", &wanted, &live).len(), adds_to(&wanted, &live))
        };
        assert_eq!(check(json!({"type": "text", "index": true, "store": "false"})), (0, false));
        assert_eq!(check(json!({"type": "text", "fields": {"raw": {"type": "keyword"}}})), (0, true));
        assert_eq!(check(json!({"type": "text", "analyzer": "english"})), (1, false));
        assert_eq!(check(json!({"type": "keyword"})), (1, false));
    }
}
