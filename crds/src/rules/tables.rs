//! The rules for tables, their transforms and re-copies.

use serde_json::Value;

use super::check::{Check, DATA_KEY, Rules, SUBDOMAIN, TABLE_FORM, has, holds, matches, regex};

const MAX_EXPRESSION_LENGTH: usize = 4096;
/// A regular expression may also start with `.*` or `.+`.
const TABLE: &str = "^([^.]+[.].|[.][*+])";

pub(super) fn tables() -> Rules {
    vec![
        ("tables", Check::Count(1, 2000)),
        ("tables[].from", Check::Length(3, 129)),
        ("tables[].from", matches(TABLE, TABLE_FORM)),
        ("tables[].to", Check::Length(1, 255)),
        ("tables[].exclude", Check::Count(0, 256)),
        ("tables[].exclude[]", Check::Length(3, 129)),
        ("tables[].key", Check::Count(0, 16)),
        ("tables[].key[]", Check::Length(1, 64)),
        ("recopy", Check::Count(0, 64)),
        ("recopy", Check::UniqueBy("id")),
        ("recopy[].id", Check::Length(1, 128)),
        ("recopy[].tables", Check::Count(0, 256)),
        ("recopy[].tables[]", Check::Length(3, 129)),
        ("recopy[].tables[]", matches(TABLE, TABLE_FORM)),
        ("recopy[].sinks", Check::Count(0, 32)),
        ("approvals", Check::Count(0, 256)),
        ("approvals[]", Check::Length(1, 512)),
    ]
}

/// Those that start with `*` hold for children too.
pub(super) fn transforms() -> Rules {
    vec![
        ("*[].filter", Check::Length(1, MAX_EXPRESSION_LENGTH)),
        ("*[].columns.computed", Check::Count(0, 256)),
        ("*[].columns.computed[].name", Check::Length(1, 64)),
        ("*[].columns.computed[].expression", Check::Length(1, MAX_EXPRESSION_LENGTH)),
        ("tables[].columns", one_choice_of_columns()),
        (
            "tables[].function",
            holds(
                None,
                |function| has(function, "file") != has(function, "configMapKeyRef"),
                "give either configMapKeyRef or file",
            ),
        ),
        (
            "tables[].function.configMapKeyRef",
            holds(
                None,
                |reference| {
                    let fits = |field: &str, pattern| {
                        reference[field].as_str().is_some_and(|text| regex(pattern).is_match(text))
                    };
                    fits("name", SUBDOMAIN) && fits("key", DATA_KEY)
                },
                "give the name of a ConfigMap in the pipeline's own namespace, and one of its keys",
            ),
        ),
        ("*[].lookups", Check::Count(0, 8)),
        ("*[].lookups[].from", one_table()),
        ("*[].lookups[].match", Check::Count(1, 16)),
        ("*[].lookups[].columns", Check::Count(1, 256)),
        ("*[].lookups[].cacheSize", Check::Range(1, 1 << 34)),
        ("*[].lookups[].refreshRowsPerSecond", Check::Range(1, 1_000_000)),
        // None of these has CEL, whose cost the API server would multiply by the length of each list above it.
        ("tables[].children", Check::Count(0, 8)),
        ("tables[].children[].children", Check::Count(0, 8)),
        ("tables[].children[].children[].children", Check::Count(0, 8)),
        (
            "tables[].children[].children[].children[].children",
            holds(None, |children| children.get(0).is_none(), "children go at most 3 levels deep: remove this level"),
        ),
        ("*.children[].from", one_table()),
        ("*.children[].match", Check::Count(1, 16)),
        ("*.children[].as", Check::Length(1, 64)),
        ("*.children[].columns", one_choice_of_columns()),
        ("*.children[].maxRows", Check::Range(1, 100_000)),
    ]
}

fn one_table() -> Check {
    let is_name = |name: &Value| is_pattern(name) && name.as_str().is_some_and(|name| !name.contains('*'));
    holds(None, is_name, "write it as database.table, with no wildcard")
}

fn one_choice_of_columns() -> Check {
    holds(None, |columns| !has(columns, "include") || !has(columns, "exclude"), "give either include or exclude")
}

pub(super) fn is_pattern(text: &Value) -> bool {
    text.as_str().and_then(crate::TablePattern::parse).is_some()
}
