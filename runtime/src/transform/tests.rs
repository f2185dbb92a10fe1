use std::time::Duration;
use syncline_crds::report::Problem;

use serde_json::{Value, json};

use super::*;
use crate::{
    config::Manifest,
    model::{Column, Definition, Found, GtidSet, Origin, Schema, TableName},
    ports::Lookups,
    record::Chunk,
    state::watch_id,
    telemetry::Shared,
};

const ROW: &str = r#"{"id":7,"n":3,"price":"2.50","note":"é","at":"2025-01-31T08:00:00"}"#;

/// A source with the one table `db.names`, of `id` and `name`.
#[derive(Clone, Default)]
struct Names(Shared<NamesState>);

#[derive(Default)]
struct NamesState {
    rows: Vec<(u64, &'static str)>,
    is_lagging: bool,
    reads: usize,
}

impl Lookups for Names {
    fn definition(&mut self, _: &str, table: &TableName, _: &[String]) -> Result<(TableName, Found), Problem> {
        Ok((table.clone(), Found::Readable(definition(&[("id", "bigint"), ("name", "text")]))))
    }

    fn collation(&mut self, _: &Origin, _: &str) -> Result<Option<String>, Problem> {
        Ok(None)
    }

    fn indexes(&mut self, _: &Origin) -> Result<Vec<(String, Vec<String>)>, Problem> {
        Ok(vec![("PRIMARY".into(), vec!["id".into()])])
    }

    fn read(&mut self, origin: &Origin, _: &Definition, keys: &[String]) -> Result<Option<Chunk>, Problem> {
        let (mut state, mut chunk) = (self.0.lock(), Chunk::default());
        state.reads += 1;
        for (id, name) in &state.rows {
            let key = json!([origin.to_string(), id]).to_string();
            if keys.contains(&key) {
                chunk.push(key.as_bytes(), json!({"id": id, "name": name}).to_string().as_bytes());
            }
        }
        Ok(Some(chunk))
    }

    fn is_visible(&mut self, _: &Origin, _: &Definition, _: &[String], _: Option<&GtidSet>) -> Result<bool, Problem> {
        Ok(!self.0.lock().is_lagging)
    }

    fn ensure_unchanged(&mut self, _: &str) -> Result<(), Problem> {
        Ok(())
    }

    fn disconnect_if_idle(&mut self) {}
}

fn context() -> TransformContext {
    TransformContext::new(Box::new(Names::default()))
}

fn schema(kinds: &[(&str, &str)]) -> Schema {
    let column = |&(name, kind): &(&str, &str)| Column {
        name: name.into(),
        kind: declared::kind(kind).unwrap(),
        nullable: true,
    };
    Schema { columns: kinds.iter().map(column).collect(), key: vec![0] }
}

fn definition(kinds: &[(&str, &str)]) -> Definition {
    Definition {
        schema: schema(kinds),
        encodings: vec![Default::default(); kinds.len()],
        index: None,
        cascades: vec![],
        projection: None,
    }
}

fn config(mut entry: Value) -> Config {
    entry["from"] = "db.t".into();
    let spec = json!({
        "sources": [], "tables": [entry], "kafka": {"bootstrapServers": []},
        "hashKey": {"secretKeyRef": {"name": "s", "key": "k"}},
    });
    let pipeline =
        json!({"apiVersion": "syncline.dev/v1alpha1", "kind": "SyncPipeline", "metadata": {"name": "p"}, "spec": spec});
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "stringData": {"k": "0123456789abcdef"}});
    let modules =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "m"}, "binaryData": {"f": "AGFzbQ=="}});
    Manifest::parse(&format!("{secret}\n---\n{modules}\n---\n{pipeline}"), Default::default()).unwrap().resolve()
}

fn build(entry: Value, transforms: &mut TransformContext) -> Result<Transform, Fault> {
    let config = config(entry);
    let kinds = [("id", "bigint"), ("n", "bigint"), ("price", "decimal(9,2)"), ("note", "text"), ("at", "datetime")];
    let origin = Origin { source: "shop".into(), database: "db".into(), table: "t".into() };
    Transform::new(&config, transforms, &config.pipeline.spec.tables[0], &origin, &definition(&kinds))
}

/// The shaped row, `None` if it is left out, or the fault's text.
fn shape(entry: Value, row: &str) -> Result<Option<Value>, String> {
    let (transforms, mut out) = (&mut context(), Vec::new());
    let is_kept = build(entry, transforms)
        .and_then(|transform| transform.apply(transforms, row.as_bytes(), &mut out))
        .map_err(|fault| fault.into_problem(&"db.t").message)?;
    Ok(is_kept.then(|| serde_json::from_slice(&out).unwrap()))
}

fn compute(kind: &str, expression: &str, row: &str) -> Result<Value, String> {
    let computed = json!({"columns": {"computed": [{"name": "x", "type": kind, "expression": expression}]}});
    shape(computed, row).map(|row| row.unwrap()["x"].take())
}

#[test]
fn columns_are_chosen_masked_and_renamed() {
    let columns = json!({"include": ["N", "note"], "mask": {"n": "Hash", "note": "Redact"}, "rename": {"id": "key"}});
    // printf 3 | openssl dgst -sha256 -hmac 0123456789abcdef
    let hash = "2daa7445eadd517308fd7c021a2e36b31558b461a050a579290215c3f7d20797";
    assert_eq!(shape(json!({"columns": columns}), ROW), Ok(Some(json!({"key": 7, "n": hash, "note": "***"}))));
}

#[test]
fn a_computed_value_takes_its_declared_type() {
    let cases = [
        ("decimal(9,2)", "row.price * double(row.n) / 7.0", json!("1.07")),
        ("boolean", "row['n'] > 2 && row.note in ['é']", json!(1)),
        ("varchar(9)", "(row.note + 'x').upperAscii()", json!("éX")),
        ("date", "row.at + duration('24h')", json!("2025-02-01")),
        ("bigint", "[1, 2, 3].filter(it, it < row.n).size()", json!(2)),
    ];
    for (kind, expression, expected) in cases {
        assert_eq!(compute(kind, expression, ROW), Ok(expected), "{expression}");
    }
}

#[test]
fn null_behaves_as_in_sql_unless_the_expression_looks_for_it() {
    let row = ROW.replace("\"n\":3", "\"n\":null");
    assert_eq!(compute("bigint", "row.n + 1", &row), Ok(Value::Null));
    assert_eq!(compute("bigint", "row.n == null ? 0 : row.n", &row), Ok(json!(0)));
    assert_eq!(shape(json!({"filter": "row.n > 0"}), &row), Ok(None));
}

#[test]
fn a_bad_entry_is_refused_with_its_position_or_its_fix() {
    let cases = [
        (json!({"filter": "row.n >"}), "filter: at 1:8,"),
        (json!({"filter": "row.n > 1 &&\n row.nte == ''"}), "filter: at 2:5, the row has no column nte"),
        (json!({"filter": "row.note == paid"}), "at 1:13, `paid` means nothing"),
        (json!({"filter": "true && row.note.shout() == ''"}), "there is no function shout"),
        (json!({"filter": "row.price * row.note > 1.0"}), "at 1:11, it calculates with decimal and string"),
        (json!({"filter": "row.n"}), "not true or false"),
        (json!({"filter": "(".repeat(2000) + &")".repeat(2000)}), "filter: at "),
        (json!({"filter": "1+".repeat(2000) + "1 > 0"}), "filter: at "),
        (json!({"filter": "1+".repeat(40) + "1 > 0"}), "nested over 32 deep"),
        (json!({"columns": {"mask": {"id": "Redact"}}}), "id is part of the key"),
        (json!({"columns": {"exclude": ["phone"]}}), "there is no column phone"),
        (json!({"columns": {"rename": {"n": "Note"}}}), "can't be renamed to `Note`"),
        (json!({"columns": {"computed": [{"name": "x", "type": "money", "expression": "1"}]}}), "`money` is no type"),
    ];
    for (entry, expected) in cases {
        let cause = shape(entry, ROW).unwrap_err();
        assert!(cause.contains(expected), "{cause}");
    }
}

#[test]
fn a_failing_row_is_not_quoted() {
    let row = ROW.replace("é", "s3cret");
    for (kind, expression) in [("bigint", "int(row.note)"), ("varchar(2)", "row.note"), ("bigint", "1 / (row.n - 3)")] {
        let cause = compute(kind, expression, &row).unwrap_err();
        assert!(cause.contains("column x failed") && !cause.contains("s3cret"), "{cause}");
    }
}

#[test]
fn the_digest_is_the_first_releases_unless_doubles_gave_other_rows() {
    let digest = |filter: &str| build(json!({"filter": filter}), &mut context()).ok().unwrap().shape.digest;
    // printf '[[],"FILTER",null,{},null]' | sha256sum
    assert_eq!(digest("row.price > 0.3"), "0763a3e83f0bc78ef0220d01e5f68181");
    assert_eq!(digest("row.price + 0.1 > 0.3"), "22fc1355154da3578db8330318e31709-exact");
}

#[test]
fn a_looked_up_row_is_cached_until_its_change_is_visible() {
    let names = Names::default();
    names.0.lock().rows = vec![(3, "old")];
    let transforms = &mut TransformContext::new(Box::new(names.clone()));
    let lookup = json!({"from": "db.names", "match": {"n": "id"}, "columns": {"name": "label"}});
    let watch = watch_id(&serde_json::from_value(lookup.clone()).unwrap());
    let transform = build(json!({"lookups": [lookup]}), transforms).ok().unwrap();
    let label = |transforms: &mut TransformContext, row: &str| {
        let mut out = Vec::new();
        assert!(matches!(transform.apply(transforms, row.as_bytes(), &mut out), Ok(true)));
        serde_json::from_slice::<Value>(&out).unwrap()["label"].take()
    };
    let rows = ["3", "4", "null"].map(|n| ROW.replace("\"n\":3", &format!("\"n\":{n}")));
    let fetch = |transforms: &mut TransformContext| {
        transform.fetch_for(transforms, rows.iter().map(String::as_bytes));
        assert!(matches!(transforms.lookups.await_fetch(Duration::MAX), Ok(true)));
    };
    fetch(transforms);
    assert_eq!(rows.each_ref().map(|row| label(transforms, row)), [json!("old"), Value::Null, Value::Null]);
    assert_eq!(names.0.lock().reads, 1);

    let keys = [r#"["shop/db.names",3]"#.to_owned()];
    for (is_lagging, expected) in [(true, "old"), (false, "new")] {
        *names.0.lock() = NamesState { rows: vec![(3, "new")], is_lagging, reads: 0 };
        assert_eq!(transforms.lookups.invalidate("shop", &watch, Some(&keys), None), Ok(!is_lagging));
        fetch(transforms);
        assert_eq!(label(transforms, ROW), expected);
    }
}

#[test]
fn the_digest_of_every_part_stays_as_it_was_released() {
    let every_part = json!({
        "lookups": [
            {"from": "db.names", "source": "crm", "match": {"b": "x", "a": "y"}, "columns": {"name": "label"}},
            {"from": "db.tags", "match": {"n": "id"}, "columns": {}, "cacheSize": "1Mi"},
        ],
        "filter": "row.note != \"é\"",
        "function": {"configMapKeyRef": {"name": "m", "key": "f"}, "columns": {"f": "text"}},
        "columns": {
            "include": ["z", "a"], "exclude": ["e"], "rename": {"a": "b"}, "mask": {"r": "Redact", "h": "Hash"},
            "computed": [{"name": "c", "type": "bigint", "expression": "1"}, {"name": "d", "type": "text", "expression": "2"}],
        },
    });
    let cases = [
        (every_part, "f56a14029e9bbae25ceeb160fbeb3e7d"),
        (json!({"filter": "true"}), "5cd0bd31fc784c793b0d44d6ee8f733c"),
        (json!({"to": "other"}), ""),
    ];
    for (entry, expected) in cases {
        let config = config(entry);
        let entry = &config.pipeline.spec.tables[0];
        assert_eq!(digest(&config, entry), expected, "{}", digest::describe(&config, entry));
    }
}

fn with_names(child: Value) -> Value {
    let mut names = json!({"from": "db.names", "match": {"id": "id"}, "as": "names"});
    names.as_object_mut().unwrap().extend(child.as_object().unwrap().clone());
    json!({"children": [names], "columns": {"include": ["note"]}})
}

#[test]
fn children_are_shaped_by_their_own_rules_and_only_the_columns_in_use_are_read() {
    let lookup = json!({"from": "db.names", "match": {"id": "id"}, "columns": {"name": "label"}});
    let columns = json!({"exclude": ["id"], "mask": {"name": "Redact"}});
    let entry = with_names(json!({"filter": "row.id != 2", "columns": columns, "lookups": [lookup]}));
    let document = build(entry.clone(), &mut context()).ok().unwrap().document.unwrap();
    assert_eq!(
        Vec::from_iter(document.parts[0].definition.schema.columns.iter().map(|column| &column.name)),
        ["id", "note"]
    );

    let rows = [
        r#"{"id":1,"name":"a","":{"id":1,"name":"x"}}"#,
        r#"{"id":3,"name":null,"":null}"#,
        r#"{"id":2,"name":"b","":null}"#,
    ];
    let names = |rows: &[&str]| {
        shape(entry.clone(), &format!(r#"{{"id":7,"note":"n","":[{}]}}"#, rows.join(","))).unwrap().unwrap()["names"]
            .take()
    };
    assert_eq!(names(&rows), json!([{"name": "***", "label": "x"}, {"name": null, "label": null}]));
    assert_eq!([names(&rows[2..]), names(&[])], [json!([]), json!([])]);
}

#[test]
fn a_parent_over_the_cap_is_held_unless_the_filter_leaves_it_out() {
    let (mut entry, row) = (with_names(json!({"maxRows": 5})), r#"{"id":7,"note":"n","":null}"#);
    assert!(shape(entry.clone(), row).unwrap_err().contains("more than 5 rows for `names`"));
    entry["filter"] = "row.id != 7".into();
    assert_eq!(shape(entry, row), Ok(None));
}

#[test]
fn a_bad_child_is_refused_with_its_position_and_its_fix() {
    for (child, expected) in [
        (json!({"match": {"id": "idd"}}), "children[0]: table db.names has no column idd"),
        (json!({"match": {"idd": "id"}}), "children[0]: table db.t has no column idd"),
        (json!({"match": {"id": "name"}}), "differ in type or collation"),
        (json!({"match": {"note": "name"}}), "ALTER TABLE `db`.`names` ADD INDEX (`name`);"),
        (json!({"match": {"n": "id"}}), "ALTER TABLE `db`.`t` ADD INDEX (`n`);"),
        (json!({"as": "Price"}), "already has a column Price"),
        (json!({"columns": {"exclude": ["id", "name"]}}), "leaves the child no column"),
        (json!({"columns": {"mask": {"nmae": "Redact"}}}), "children[0]: columns: there is no column nmae"),
    ] {
        let cause = shape(with_names(child), ROW).unwrap_err();
        assert!(cause.contains(expected), "{cause}");
    }
}

#[test]
fn the_digest_covers_what_children_hold_but_not_their_cap() {
    let digest = |child: Value| build(with_names(child), &mut context()).ok().unwrap().shape.digest;
    assert_eq!(digest(json!({})), digest(json!({"maxRows": 5})));
    for edit in [json!({"as": "other"}), json!({"filter": "row.id > 1"}), json!({"columns": {"exclude": ["name"]}})] {
        assert_ne!(digest(json!({})), digest(edit));
    }
}
