//! `syncline import`: another tool's configuration as a manifest.
//!
//! Every option is carried over or listed, and no password is written. A rule that hides data is never dropped: if it
//! can't be carried over, there is no manifest.

mod debezium;
mod flink;

use std::{collections::BTreeMap, path::Path};

use serde_json::{Value, json};
use syncline_crds::report::Problem;

use crate::config;

/// The options of one section that have not been carried over yet.
struct Options {
    section: &'static str,
    left: BTreeMap<String, String>,
}

#[derive(Default)]
struct Draft {
    name: String,
    source: Value,
    tables: Vec<Value>,
    brokers: Option<String>,
    sinks: Vec<Value>,
    /// Options by name, never with their values.
    not_carried: Vec<String>,
    to_do: Vec<String>,
}

pub fn import(file: &Path, start_from: Option<&str>) -> Result<String, Problem> {
    let text = config::read_text(file).and_then(|text| convert(&text, start_from));
    text.map_err(|cause| Problem::stalled("CannotImport", format!("{}: {cause}", file.display())))
}

fn convert(text: &str, start_from: Option<&str>) -> Result<String, String> {
    let mut draft = match &config::documents(text)?[..] {
        [it] if it["source"].is_object() => flink::draft(it)?,
        // Bare, as Kafka Connect's REST API takes it, or as a Strimzi KafkaConnector.
        [it] if it["connector.class"].is_string() => debezium::draft(&it["name"], it)?,
        [it] if it["config"].is_object() => debezium::draft(&it["name"], &it["config"])?,
        [it] if it["spec"]["config"].is_object() => debezium::draft(&it["metadata"]["name"], &it["spec"]["config"])?,
        _ => return Err("is neither one Debezium connector's configuration nor one Flink CDC pipeline".into()),
    };
    if let Some(position) = start_from {
        position.parse::<crate::source::start::StartFrom>().map_err(|problem| problem.message)?;
        draft.source["startFrom"] = position.into();
    }
    draft.render()
}

impl Options {
    fn new(section: &'static str, object: &Value) -> Self {
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), |it| it.trim().to_owned());
        let given = object.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
        Self { section, left: given.map(|(name, value)| (name.clone(), text(value))).collect() }
    }

    fn take(&mut self, name: &str) -> Option<String> {
        self.left.remove(name).filter(|value| !value.is_empty())
    }

    fn require(&mut self, name: &str) -> Result<String, String> {
        self.take(name).ok_or_else(|| format!("{}{name} is missing", self.section))
    }

    /// An option whose value `convert` does not understand stays listed.
    fn convert<T>(&mut self, name: &str, convert: impl FnOnce(&str) -> Option<T>) -> Option<T> {
        let converted = convert(self.left.get(name)?)?;
        self.left.remove(name);
        Some(converted)
    }

    fn number(&mut self, name: &str) -> Option<u32> {
        self.convert(name, |it| it.parse().ok())
    }

    /// By the rest of their names.
    fn take_under(&mut self, prefix: &str) -> BTreeMap<String, String> {
        let taken = self.left.extract_if(.., |name, _| name.starts_with(prefix));
        taken.map(|(name, value)| (name[prefix.len()..].to_owned(), value)).collect()
    }
}

impl Draft {
    fn new(name: Option<&str>) -> Self {
        Self { name: label(name.unwrap_or_default()), ..Self::default() }
    }

    fn password(&mut self, options: &mut Options, option: &str, key: &str) -> Value {
        let Some(_) = options.take(option) else { return Value::Null };
        self.to_do.push(format!("Put {}{option} into key {key} of Secret {}.", options.section, self.name));
        json!({"secretKeyRef": {"name": self.name, "key": key}})
    }

    fn leave(&mut self, options: Options) {
        self.not_carried.extend(options.left.keys().map(|name| format!("{}{name}", options.section)));
    }

    /// One table's own entry, which goes before any wildcard that matches it. `None` if the table is not captured.
    fn entry(&mut self, database: &str, table: &str) -> Option<&mut Value> {
        let captures = |it: &Value| {
            serde_json::from_value::<syncline_crds::Table>(it.clone()).is_ok_and(|it| it.captures(database, table))
        };
        let (at, from) = (self.tables.iter().position(captures)?, format!("{database}.{table}"));
        if self.tables[at]["from"] != from {
            self.tables.insert(at, json!({"from": from}));
        }
        Some(&mut self.tables[at])
    }

    fn render(mut self) -> Result<String, String> {
        let brokers = self.brokers.take().unwrap_or_else(|| {
            self.to_do.push("Set spec.kafka.bootstrapServers.".into());
            "kafka:9092".into()
        });
        if self.sinks.is_empty() {
            self.to_do.push("Add spec.sinks, with the names of the targets that exist.".into());
        }
        let kafka = json!({"bootstrapServers": list(&brokers).collect::<Vec<_>>()});
        let spec = json!({"sources": [self.source], "tables": self.tables, "kafka": kafka, "sinks": self.sinks});
        let mut pipeline = json!({"apiVersion": "syncline.dev/v1alpha1", "kind": "SyncPipeline", "metadata": {"name": self.name}, "spec": spec});
        prune(&mut pipeline);
        let yaml = serde_saphyr::to_string(&pipeline).map_err(|error| error.to_string())?;
        let broken = config::Manifest::parse(&yaml, Default::default())?.pipeline.validate();
        self.to_do.extend(broken.iter().map(|rule| format!("Mend {rule}")));
        let to_do = self.to_do.iter().map(|it| format!("# To do: {}\n", it.replace(char::is_control, " ")));
        let left = self.not_carried.iter().map(|it| format!("# Not carried over: {}\n", it.escape_debug()));
        Ok(to_do.chain(left).chain([yaml]).collect())
    }
}

fn prune(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(prune),
        Value::Object(fields) => fields.retain(|_, field| {
            prune(field);
            !(field.is_null() || *field == json!({}) || *field == json!([]))
        }),
        _ => {}
    }
}

fn label(text: &str) -> String {
    let words = text.split(|it: char| !it.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let label: String = words.collect::<Vec<_>>().join("-").to_lowercase().chars().take(20).collect();
    Some(label.trim_matches('-').trim_start_matches(|it: char| !it.is_alphabetic()))
        .filter(|it| !it.is_empty())
        .unwrap_or("imported")
        .into()
}

fn list(text: &str) -> impl Iterator<Item = &str> {
    text.split(',').map(str::trim).filter(|item| !item.is_empty())
}

/// The wildcard patterns that match what a regular expression over dotted names does. `None` if there are none.
fn wildcards(regex: &str) -> Option<Vec<String>> {
    let regex = regex.trim_start_matches('^').trim_end_matches('$');
    if let Some((before, rest)) = regex.split_once('(') {
        let (choices, after) =
            rest.split_once(')').filter(|(choices, _)| !choices.contains('(') && regex.len() < 200)?;
        let is_repeated = after.starts_with(['*', '+', '?', '{']) || after.matches('(').count() > 2;
        let each =
            choices.split('|').map(|choice| wildcards(&format!("{before}{choice}{after}")).filter(|_| !is_repeated));
        return Some(each.collect::<Option<Vec<_>>>()?.concat());
    }
    let plain = regex.replace(r"\.*", ".\0").replace(".*", "\0").replace(".+", "\0").replace(r"\.", ".");
    let is_plain = plain.chars().all(|it| it.is_alphanumeric() || "_-. \0".contains(it));
    // In `shop.*` the wildcard swallows the dot.
    let dotted = if plain.contains('.') { plain } else { plain.replacen('\0', ".\0", 1) };
    is_plain.then(|| vec![dotted.replace('\0', "*")])
}

/// As [`wildcards`], for a list of tables.
fn table_patterns(option: &str, regexes: &str) -> Result<Vec<String>, String> {
    let patterns = |regex| {
        let found =
            wildcards(regex).filter(|all| all.iter().all(|it| syncline_crds::TablePattern::parse(it).is_some()));
        found.ok_or_else(|| {
            format!("`{regex}` in {option} can't be said with * alone. List its tables, or widen it to `.*`")
        })
    };
    Ok(list(regexes).map(patterns).collect::<Result<Vec<_>, _>>()?.concat())
}

#[cfg(test)]
mod tests;
