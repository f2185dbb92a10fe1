//! A table's PROPERTIES, as CREATE TABLE and ALTER TABLE take them.

use std::collections::BTreeMap;

use super::{
    super::{
        Refusal,
        catalog::{Catalog, refusal},
        group_commit::Mode,
        not_modelled,
    },
    tokens::Tokens,
};

pub type Properties = BTreeMap<String, String>;

pub fn read(tokens: &mut Tokens) -> Result<Properties, Refusal> {
    let property = |tokens: &mut Tokens| Ok((tokens.literal()?, tokens.expect("=").and_then(|()| tokens.literal())?));
    Ok(tokens.parenthesised(property)?.into_iter().collect())
}

/// What a new table has, with the defaults of those that are not given.
pub fn of_new_table(catalog: &Catalog, unique: bool, mut given: Properties) -> Result<Properties, Refusal> {
    let mut properties = Properties::new();
    for name in ["light_schema_change"].into_iter().chain(unique.then_some("enable_unique_key_merge_on_write")) {
        if given.remove(name).is_some_and(|value| value != "true") {
            return Err(not_modelled(&format!("tables without {name}")));
        }
        properties.insert(name.to_owned(), "true".to_owned());
    }
    properties.extend(given.remove_entry("compression"));
    if !given.contains_key("replication_allocation") {
        given.entry("replication_num".into()).or_insert("3".into());
    }
    if catalog.settings.release.has_group_commit() {
        given.entry("group_commit_interval_ms".into()).or_insert("10000".into());
    }
    properties.extend(alterable(catalog, given)?);
    Ok(properties)
}

/// Checks those that can be set at any time, and spells them as SHOW CREATE TABLE does.
pub fn alterable(catalog: &Catalog, given: Properties) -> Result<Properties, Refusal> {
    let (release, mut properties) = (catalog.settings.release, Properties::new());
    for (name, value) in given {
        match name.trim_start_matches("default.") {
            "replication_num" | "replication_allocation" => {
                properties.extend(replicas(catalog, &value)?.map(|value| ("replication_allocation".into(), value)));
                continue;
            }
            "bloom_filter_columns" => {}
            "group_commit_interval_ms" | "group_commit_data_bytes" if release.has_group_commit() => {
                value.parse::<u32>().map_err(|_| refusal(format_args!("parse {name} format error")))?;
            }
            "group_commit_mode" if release.has_group_commit_property() => drop(Mode::parse(&value).map_err(refusal)?),
            _ => return Err(refusal(format_args!("Unknown properties: {{{name}={value}}}"))),
        }
        properties.insert(name, value);
    }
    Ok(properties)
}

/// Only live backends count (`SystemInfoService.java`). In decoupled mode a table has no replicas.
fn replicas(catalog: &Catalog, value: &str) -> Result<Option<String>, Refusal> {
    let count = value.trim_start_matches("tag.location.default:").trim().parse::<usize>();
    match (count.map_err(|_| not_modelled("tags of backends"))?, catalog.live_backends) {
        _ if catalog.settings.decoupled => Ok(None),
        (count, live) if count > live => Err(refusal(format_args!(
            "replication num should be less than the number of available backends. \
             replication num is {count}, available backend num is {live}"
        ))),
        (count, _) => Ok(Some(format!("tag.location.default: {count}"))),
    }
}
