//! The digest by which a reader tells that a table's transform has changed, and copies the table again.
//!
//! It is stored, so what is hashed must stay byte for byte. That is spelt out here, and never taken from the manifest's
//! own types. A new part must leave the bytes as they are for an entry that does not use it.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use syncline_crds::{Columns, Computed, Mask, Table};

use crate::{
    config::Config,
    model::{Column, Schema},
    record::HashKey,
    state::Shape,
};

/// Covers all of an entry that decides what its rows hold. Empty for one with no transform.
pub fn digest(config: &Config, entry: &Table) -> String {
    if entry.has_transform() { of_bytes(describe(config, entry).as_bytes()) } else { String::new() }
}

pub(super) fn of_bytes(bytes: &[u8]) -> String {
    hex::encode(&Sha256::digest(bytes)[..16])
}

pub(super) fn describe(config: &Config, entry: &Table) -> String {
    let Columns { include, exclude, rename, computed, mask, cast } = &entry.columns;
    let lookups =
        entry.lookups.iter().map(|lookup| json!([lookup.from, lookup.source, lookup.r#match, lookup.columns]));
    let function = entry.function.as_ref().map(|spec| json!([config.module(spec).ok().map(of_bytes), spec.columns]));
    let computed = computed.iter().map(|Computed { name, r#type, expression }| {
        format!(r#"{{"name":{},"type":{},"expression":{}}}"#, json!(name), json!(r#type), json!(expression))
    });
    let word = |mask: &Mask| match mask {
        Mask::Redact => "Redact",
        Mask::Hash => "Hash",
    };
    let columns = [
        ("include", json!(include).to_string()),
        ("exclude", json!(exclude).to_string()),
        ("rename", json!(rename).to_string()),
        ("computed", format!("[{}]", Vec::from_iter(computed).join(","))),
        ("mask", json!(BTreeMap::from_iter(mask.iter().map(|(name, mask)| (name, word(mask))))).to_string()),
        ("cast", json!(BTreeMap::from_iter(cast.iter().map(|(name, cast)| (name, cast.word())))).to_string()),
    ];
    let columns = columns.iter().filter(|(_, value)| value != "[]" && value != "{}");
    let columns = Vec::from_iter(columns.map(|(name, value)| format!(r#""{name}":{value}"#))).join(",");
    let key = HashKey::of(config).ok().filter(|_| mask.values().any(|mask| *mask == Mask::Hash));
    let (lookups, key) = (Value::from_iter(lookups), json!(key.map(|key| key.fingerprint())));
    let children = entry.children.iter().map(|child| {
        format!(",[{},{}]", json!([child.from, child.r#match, child.r#as]), describe(config, &Table::of_child(child)))
    });
    let children: String = children.collect();
    format!("[{lookups},{},{},{{{columns}}},{key}{children}]", json!(entry.filter), json!(function))
}

/// What the child's table decides of its objects and their order. A column that only grows wider changes neither.
pub(super) fn describe_child(source: &Schema, shaped: &Shape) -> Value {
    let form = |column: &Column| {
        let kind = json!(column.kind);
        json!([column.name, kind["type"], kind["scale"], kind["digits"]])
    };
    let (key, columns) = (source.key_columns().map(form), shaped.schema.columns.iter().map(form));
    json!([Value::from_iter(key), Value::from_iter(columns), shaped.digest])
}
