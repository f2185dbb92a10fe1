//! The rules for patterns, which depend on whether their entry has `regex: true`.

use super::check::TABLE_FORM;
use crate::{Invalid, Pattern, SyncPipelineSpec, TablePattern};

const NEEDS_REGEX: &str = "For a regular expression, add `regex: true`";

pub(super) fn broken(spec: &SyncPipelineSpec) -> Vec<Invalid> {
    let mut found = Vec::new();
    let mut add =
        |path: String, message: Option<String>| found.extend(message.map(|message| Invalid { path, message }));
    for list in spec.table_lists() {
        for (i, entry) in list.entries.iter().enumerate() {
            let path = format!("{}[{i}]", list.path);
            let to = list.sink.map_or(&entry.to, |sink| &sink.tables[i].to);
            // The rule for the field itself has refused the rest.
            let is_new =
                list.sink.is_some() || entry.regex || entry.from.starts_with(".*") || entry.from.starts_with(".+");
            add(format!("{path}.from"), mistake(entry.pattern()).filter(|_| is_new));
            add(format!("{path}.to"), to.as_ref().and_then(|to| entry.pattern().mistake_in(to)));
            for (j, exclusion) in entry.exclusions().enumerate() {
                add(format!("{path}.exclude[{j}]"), exclusion_mistake(exclusion));
            }
        }
    }
    for (i, recopy) in spec.recopy.iter().enumerate() {
        for (j, pattern) in recopy.patterns().enumerate() {
            add(format!("spec.recopy[{i}].tables[{j}]"), pattern.mistake());
        }
    }
    found
}

fn mistake(pattern: Pattern<'_>) -> Option<String> {
    let is_malformed = !pattern.is_regex && TablePattern::parse(pattern.text).is_none();
    pattern.mistake().or_else(|| is_malformed.then(|| format!("{TABLE_FORM}. {NEEDS_REGEX}")))
}

/// An exclusion may match no table, so one in another syntax than its entry's would silently let its table out.
fn exclusion_mistake(pattern: Pattern<'_>) -> Option<String> {
    let Pattern { text, is_regex } = pattern;
    let has_noise = text.split('.').any(|name| name.trim() != name) || text.contains(['`', '\'', '"', '%', ';']);
    if is_regex {
        // Here `tmp_*` does not match `tmp_1`, as its author would think.
        let has_wildcard =
            text.split('*').rev().skip(1).any(|before| !before.ends_with(['.', ')', ']']) && !ends_in_class(before));
        let has_list =
            text.split(',').skip(1).any(|after| after.trim_start_matches(char::is_numeric).strip_prefix('}').is_none());
        let message = "with `regex: true` this is a regular expression for the whole database.table, one to an item, with \
                       no quotes. Write .* for any text, as in shop\\.tmp_.*";
        return pattern
            .mistake()
            .or_else(|| (has_noise || has_wildcard || has_list || !text.contains('.')).then(|| message.into()));
    }
    let is_name = |name: &str| !name.contains([',', '|', '\\', '^', '[', ']', '?', '.']);
    let is_plain = TablePattern::parse(text).is_some_and(|parts| is_name(parts.database) && is_name(parts.table));
    (has_noise || !is_plain).then(|| {
        format!(
            "write it as database.table, one to an item, with no quotes or spaces around the names. The only wildcard is *, \
             which can also stand for punctuation in a name. {NEEDS_REGEX}"
        )
    })
}

/// Such as `\d`.
fn ends_in_class(text: &str) -> bool {
    text.chars().rev().nth(1) == Some('\\')
}
