//! The rules for the columns on which lookups and children match.

use crate::{Columns, Invalid, Lookup, NameCase, SyncPipelineSpec, Table, TablePattern, same_column};

const HIDDEN_LINK: &str = "the values of these columns pass through the state topic, so `columns` may not hide them";

pub(super) fn broken(spec: &SyncPipelineSpec) -> Vec<Invalid> {
    let mut found = Vec::new();
    for (i, table) in spec.tables.iter().enumerate() {
        check_level(spec, table, &format!("spec.tables[{i}]"), false, &mut found);
    }
    found
}

fn check_level(spec: &SyncPipelineSpec, entry: &Table, path: &str, is_child: bool, found: &mut Vec<Invalid>) {
    let mut refuse = |field: String, message: String| found.push(Invalid { path: format!("{path}.{field}"), message });
    let adder = |column: &String| entry.lookups.iter().find(|lookup| lookup.adds(column));
    // A link that is merely not asked for is no secret: a child's `include` seldom has one, and a chain needs one.
    let hides = |own: &String, by_omission: bool| {
        masks(&entry.columns, own)
            || (adder(own).is_none() && (excludes(&entry.columns, own) || (by_omission && entry.columns.drops(own))))
    };
    let is_from_afar = |own: &String| adder(own).is_some_and(|lookup| lookup.source.is_some());
    let from_afar = "it matches on a column from a lookup that has a `source`, and so is not read with the row: remove \
                     that `source`, or match on another column";
    for (j, lookup) in entry.lookups.iter().enumerate() {
        if let Some(message) = source_mistake(spec, lookup, is_child, &entry.lookups[..j]) {
            refuse(format!("lookups[{j}].source"), message.into());
        }
        let is_hidden = |(own, theirs): (&String, &String)| {
            hides(own, !is_child) || is_masked_in_own_entry(spec, &lookup.from, theirs)
        };
        let is_early = |own: &String| entry.lookups[j + 1..].iter().any(|later| later.adds(own));
        let field = format!("lookups[{j}].match");
        if lookup.r#match.iter().any(is_hidden) {
            let fix = if is_child {
                "leave them out with `include`"
            } else {
                "include them, and exclude or mask them in each sink's `tables`"
            };
            refuse(field, format!("{HIDDEN_LINK}: {fix}"));
        } else if lookup.r#match.keys().any(is_early) {
            refuse(field, "it matches on a column that a later lookup adds: move that lookup above this one".into());
        } else if lookup.r#match.keys().any(is_from_afar) {
            refuse(field, from_afar.into());
        }
    }
    for (j, child) in entry.children.iter().enumerate() {
        let is_hidden = |(own, theirs): (&String, &String)| {
            hides(own, false) || masks(&child.columns, theirs) || is_masked_in_own_entry(spec, &child.from, theirs)
        };
        let field = format!("children[{j}].match");
        if child.r#match.iter().any(is_hidden) {
            refuse(field, format!("{HIDDEN_LINK}: match on other columns, or leave these out with `include`"));
        } else if child.r#match.keys().any(is_from_afar) {
            refuse(field, from_afar.into());
        }
    }
    for (j, child) in entry.children.iter().enumerate() {
        check_level(spec, &Table::of_child(child), &format!("{path}.children[{j}]"), true, found);
    }
}

fn source_mistake(
    spec: &SyncPipelineSpec,
    lookup: &Lookup,
    is_child: bool,
    earlier: &[Lookup],
) -> Option<&'static str> {
    let name = lookup.source.as_ref()?;
    if spec.sources.iter().all(|known| known.name != *name) {
        Some("name one of spec.sources")
    } else if is_child {
        Some("a child's lookups are read with the child, from its own source: remove this")
    } else {
        lookup
            .follows(earlier)
            .then_some("a lookup that matches on a looked-up column is read from the row's own source: remove this")
    }
}

fn excludes(rules: &Columns, column: &str) -> bool {
    rules.exclude.iter().any(|name| same_column(name, column))
}

fn masks(rules: &Columns, column: &str) -> bool {
    rules.mask.keys().any(|name| same_column(name, column))
}

fn is_masked_in_own_entry(spec: &SyncPipelineSpec, table: &str, column: &str) -> bool {
    let entry = |case| TablePattern::parse(table).and_then(|name| spec.entry(case, name.database, name.table));
    [NameCase::Exact, NameCase::Folded].into_iter().filter_map(entry).any(|entry| masks(&entry.columns, column))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::SyncPipeline;

    fn mistakes(mut entry: Value) -> Vec<String> {
        entry["from"] = "shop.t_order".into();
        let spec = json!({
            "sources": [{"name": "shop", "mysql": {"host": "mysql", "user": "cdc"}}],
            "tables": [entry],
            "kafka": {"bootstrapServers": ["kafka:9092"]},
        });
        let manifest = json!({"apiVersion": "syncline.dev/v1alpha1", "kind": "SyncPipeline", "metadata": {"name": "p"}, "spec": spec});
        serde_json::from_value::<SyncPipeline>(manifest).unwrap().validate().iter().map(ToString::to_string).collect()
    }

    fn with(mut object: Value, field: &str, value: Value) -> Value {
        object[field] = value;
        object
    }

    fn child(field: &str, value: Value) -> Value {
        json!({"children": [with(json!({"from": "shop.t_item", "match": {"id": "order_id"}, "as": "items"}), field, value)]})
    }

    fn nested(levels: usize) -> Value {
        (0..levels).fold(json!({"children": []}), |deeper, _| child("children", deeper["children"].clone()))
    }

    fn user() -> Value {
        json!({"from": "shop.t_user", "match": {"user_id": "id"}, "columns": {"city_id": "city_id"}})
    }

    fn city() -> Value {
        json!({"from": "shop.t_city", "match": {"city_id": "id"}, "columns": {"name": "city"}})
    }

    #[test]
    fn a_link_need_not_be_published() {
        let mut narrow = child("columns", json!({"include": ["sku"]}));
        narrow["children"][0]["lookups"] = json!([user()]);
        let chained = json!({"lookups": [user(), city()], "columns": {"exclude": ["city_id"]}});
        for entry in [with(narrow, "columns", json!({"include": ["total"]})), chained, nested(3)] {
            assert_eq!(mistakes(entry), [""; 0]);
        }
    }

    #[test]
    fn each_mistake_in_children_gives_one_message_with_its_path() {
        let far = |lookup| with(lookup, "source", json!("shop"));
        let hashed = json!({"mask": {"sku": "Hash"}});
        for (entry, expected) in [
            (nested(4), "children[0].children[0].children[0].children: children go at most 3 levels deep"),
            (child("from", json!("shop.*")), "children[0].from: write it as database.table, with no wildcard"),
            (child("match", json!({})), "children[0].match: it has 0 entries"),
            (child("as", json!("")), "children[0].as: it has 0 characters"),
            (child("maxRows", json!(0)), "children[0].maxRows: 0 is out of range"),
            (child("columns", json!({"include": ["a"], "exclude": ["b"]})), "give either include or exclude"),
            (child("columns", json!({"mask": {"order_id": "Redact"}})), "children[0].match: the values of these"),
            (child("columns", hashed), "spec.hashKey: a Hash mask needs a key"),
            (child("lookups", json!([far(user())])), "children[0].lookups[0].source: a child's lookups"),
            (child("lookups", json!([with(user(), "columns", json!({}))])), "lookups[0].columns: it has 0 entries"),
            (json!({"lookups": [city(), user()]}), "lookups[0].match: it matches on a column that a later"),
            (json!({"lookups": [far(user()), city()]}), "lookups[1].match: it matches on a column from a lookup"),
            (json!({"lookups": [user(), far(city())]}), "lookups[1].source: a lookup that matches on a looked-up"),
        ] {
            let found = mistakes(entry);
            assert!(found.len() == 1 && found[0].contains(expected), "{found:?} for {expected}");
        }
    }
}
