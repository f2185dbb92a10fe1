use serde_json::{Value, json};
use syncline_crds::{NameCase, SyncPipelineSpec, Table};

use super::*;
use crate::{
    model::{Column, ColumnKind, Definition, Schema, TableName},
    mysql::ddl::{self, Effect},
    state::{NameHistory, TableState},
};

fn spec(tables: Value, of_sink: Value) -> SyncPipelineSpec {
    let sinks = json!([{"name": "search", "tables": of_sink}]);
    serde_json::from_value(json!({"sources": [], "tables": tables, "sinks": sinks, "kafka": {"bootstrapServers": []}}))
        .unwrap()
}

/// The first column is the key.
fn schema(columns: &str) -> Schema {
    let column = |name: &str| Column { name: name.into(), kind: ColumnKind::Year, nullable: true };
    Schema { columns: columns.split(' ').map(column).collect(), key: vec![0] }
}

/// Table `shop.users`, which had these columns, after these ALTER clauses.
fn history(columns: &str, alters: &[&str]) -> NameHistory {
    let mut history = NameHistory::new(TableName::new("shop", "users").at("s"));
    history.settle(&schema(columns));
    for clauses in alters {
        match &ddl::effects(&format!("ALTER TABLE t {clauses}"), &ddl::StatementContext::default())[..] {
            [Effect::Alter(_, alteration)] => history.alter(alteration),
            other => panic!("{other:?}"),
        }
    }
    history
}

/// The database also has a table `staff`, with the columns `phone` and `pay`.
fn fit(spec: &SyncPipelineSpec, history: &NameHistory, columns: &str) -> Result<Fitted, String> {
    let (capture, mut census) = (Capture(spec, NameCase::Exact), Census::default());
    let staff = (TableName::new("shop", "staff"), vec!["phone".into(), "pay".into()]);
    census.add(capture, [staff, (TableName::new("shop", "users"), Vec::new())]);
    hiding::fit(capture, &schema(columns), history, &census).unwrap().map_err(|problem| problem.message)
}

fn rules(from: &str, rules: Value, history: &NameHistory, columns: &str) -> Result<Value, String> {
    let spec = spec(json!([{"from": from, "columns": rules}]), json!([]));
    fit(&spec, history, columns).map(|fitted| json!(fitted.entry.columns))
}

#[test]
fn every_rule_follows_its_column_through_renames() {
    let history = history(
        "id phone pin nick",
        &["RENAME COLUMN Phone TO tel, CHANGE pin code INT", "CHANGE tel mobile INT, RENAME COLUMN nick TO alias"],
    );
    let given = json!({"mask": {"PHONE": "Redact"}, "exclude": ["pin"], "rename": {"nick": "name"}});
    let expected = json!({"mask": {"mobile": "Redact"}, "exclude": ["code"], "rename": {"alias": "name"}});
    assert_eq!(rules("shop.users", given, &history, "id mobile code alias"), Ok(expected));
    let included = rules("shop.*", json!({"include": ["nick"]}), &history, "id mobile code alias");
    assert_eq!(included, Ok(json!({"include": ["nick", "alias"]})));
}

#[test]
fn a_swap_of_two_columns_hides_both_even_if_it_is_taken_in_twice() {
    let swap = "CHANGE phone note INT, CHANGE note phone INT";
    for alters in [&[swap][..], &[swap, swap]] {
        let fitted = rules("shop.*", json!({"exclude": ["phone"]}), &history("id phone note", alters), "id note phone");
        assert_eq!(fitted, Ok(json!({"exclude": ["phone", "note"]})));
    }
}

#[test]
fn dropping_a_named_column_stops_nothing_and_never_widens_an_include() {
    let history = history("id phone note", &["DROP phone"]);
    assert_eq!(rules("shop.users", json!({"exclude": ["phone"]}), &history, "id note"), Ok(json!({})));
    let include = json!({"include": ["phone"]});
    assert_eq!(rules("shop.users", include.clone(), &history, "id note"), Ok(include));
}

#[test]
fn a_hidden_column_that_vanishes_stops_the_table_until_its_successor_is_hidden() {
    let history = history("id phone", &[]);
    let refusal = rules("shop.*", json!({"exclude": ["phone"]}), &history, "id mobile").unwrap_err();
    assert!(refusal.contains("hidden column phone is gone"), "{refusal}");
    assert!(rules("shop.*", json!({"exclude": ["phone", "mobile"]}), &history, "id mobile").is_ok());
}

#[test]
fn a_name_must_match_a_column_of_some_table() {
    let history = history("id phone", &[]);
    assert!(rules("shop.*", json!({"exclude": ["pay"]}), &history, "id phone").is_ok());
    for typo in [json!({"mask": {"phoen": "Redact"}}), json!({"include": ["phoen"]}), json!({"rename": {"phoen": "x"}})]
    {
        let refusal = rules("shop.*", typo, &history, "id phone").unwrap_err();
        assert!(refusal.contains("column phoen") && refusal.contains("perhaps to phone"), "{refusal}");
    }
}

#[test]
fn a_rule_that_entries_repeat_from_a_wildcard_needs_a_column_under_only_one_of_them() {
    let excluded = |entries: [&str; 2], column: &str| {
        let tables = entries.map(|from| json!({"from": from, "columns": {"exclude": [column]}}));
        let fitted = fit(&spec(json!(tables), json!([])), &history("id phone", &[]), "id phone");
        fitted.map(|fitted| fitted.entry.columns.exclude)
    };
    assert_eq!(excluded(["shop.staff", "shop.*"], "pay"), Ok(vec!["pay".into()]));
    assert_eq!(excluded(["shop.u*", "shop.*"], "pay"), Ok(vec!["pay".into()]));
    assert!(excluded(["shop.u*", "shop.*"], "phoen").unwrap_err().contains("column phoen"));
    assert!(excluded(["shop.staff", "shop.u*"], "pay").unwrap_err().contains("column pay"));
}

#[test]
fn a_sinks_rules_name_the_columns_as_kafka_has_them() {
    let tables = json!([{"from": "shop.*", "columns": {"rename": {"phone": "tel"}}}]);
    let sink = |column: &str, alters, columns| {
        let spec = spec(tables.clone(), json!([{"from": "*.*", "columns": {"exclude": [column]}}]));
        fit(&spec, &history("id phone pin", alters), columns).unwrap().layouts["search"].clone()
    };
    assert!(sink("phone", &[], "id phone pin").skipped);
    assert_eq!(sink("tel", &["RENAME COLUMN phone TO mobile"], "id mobile pin").exclude, ["tel"]);
    assert_eq!(sink("pin", &["RENAME COLUMN pin TO code"], "id phone code").exclude, ["pin", "code"]);
    assert!(sink("pin", &[], "id phone code").skipped);
}

#[test]
fn a_rule_that_misses_its_table_holds_that_table_back() {
    let hiding = |from: &str| json!({"from": from, "columns": {"exclude": ["phone"]}});
    for (tables, is_held) in [
        (json!([hiding("shop.usres"), {"from": "shop.*"}]), true),
        (json!([hiding("shop.staff"), {"from": "shop.*"}]), false),
        (json!([{"from": "shop.u*"}, hiding("*.users")]), true),
        (json!([{"from": "shop.users"}, hiding("shop.*")]), false),
        (json!([{"from": "shop.*", "exclude": ["shop.Users"]}]), true),
        (json!([{"from": "shop.*", "exclude": ["shop.usres"]}]), true),
        (json!([{"from": "shop.*", "exclude": ["shop.US*"]}]), true),
        (json!([{"from": "shop.Users", "filter": "row.id > 0"}, {"from": "shop.*"}]), true),
        (json!([{"from": "shop.*", "exclude": ["shop.users2", "shop.later"]}]), false),
    ] {
        assert_eq!(
            fit(&spec(tables.clone(), json!([])), &history("id phone", &[]), "id phone").is_err(),
            is_held,
            "{tables}"
        );
    }
}

#[test]
fn a_renamed_table_keeps_what_was_hidden_of_it() {
    let tables = json!([{"from": "shop.staff", "columns": {"include": ["phone"], "mask": {"phone": "Redact"}}}, {"from": "shop.*", "exclude": ["shop.payroll"]}]);
    let renamed_from = |table| {
        let history = NameHistory { came_from: [TableName::new("shop", table)].into(), ..history("id phone pay", &[]) };
        fit(&spec(tables.clone(), json!([])), &history, "id phone pay").map(|fitted| json!(fitted.entry.columns))
    };
    assert_eq!(renamed_from("staff"), Ok(json!({"exclude": ["pay"], "mask": {"phone": "Redact"}})));
    assert!(renamed_from("payroll").unwrap_err().contains("rows of shop.payroll"));
}

#[test]
fn only_a_table_like_a_member_joins_a_merged_target_unasked() {
    let mut spec = spec(json!([{"from": "shop.*", "to": "orders"}]), json!([]));
    let table = |name: &str, columns| {
        let definition = Definition {
            schema: schema(columns),
            encodings: Vec::new(),
            index: None,
            cascades: Vec::new(),
            projection: None,
        };
        let state = TableState::new(
            TableName::new("shop", name).at("s"),
            &Table { to: Some("orders".into()), ..Table::default() },
        );
        TableState { merged: true, defined: Some((1, definition)), ..state }
    };
    let members = [table("order_0", "id user total status")];
    let asked = |spec: &SyncPipelineSpec, joining: &TableState, before| {
        merges::unlike_merges(Capture(spec, NameCase::Exact), joining, before, members.iter())
            .pop()
            .map(|merge| merge.approval)
    };
    assert_eq!(asked(&spec, &table("order_1", "ID user total status extra"), None), None);
    assert!(asked(&spec, &table("order_2", "no user total status"), None).unwrap().message.contains("keys differ"));
    let items = table("order_items", "id status sku quantity");
    let approval = asked(&spec, &items, None).unwrap();
    assert!(approval.message.contains("only 1 of 3 columns"), "{approval:?}");
    assert_eq!(asked(&spec, &items, Some(&items)), None, "it is in the target already");
    spec.approvals.push(approval.id);
    assert_eq!(asked(&spec, &items, None), None);
}
