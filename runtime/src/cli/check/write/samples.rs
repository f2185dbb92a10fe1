//! The columns and values that a scratch target gets, as records would have them.

use serde_json::{Value, json};

use crate::model::{Column, ColumnKind};

/// Each column with its highest value, its lowest, and an awkward one.
pub struct Sample {
    pub column: Column,
    pub values: [Value; 3],
}

pub const INT: ColumnKind = ColumnKind::Integer { bytes: 4, unsigned: false };
pub const BIGINT: ColumnKind = ColumnKind::Integer { bytes: 8, unsigned: false };
pub const VARCHAR: ColumnKind = ColumnKind::Text { max_chars: 40 };
/// What a store might trim, unescape, or take for the end of a statement, a line or a key.
pub const AWKWARD_TEXT: &str = " \\N'\"`;\t\r\n{}*%:/订😀 ";

pub fn column(name: &str, kind: ColumnKind) -> Column {
    Column { name: name.into(), kind, nullable: true }
}

fn sample(name: &str, kind: ColumnKind, values: Value) -> Sample {
    Sample { column: column(name, kind), values: [0, 1, 2].map(|place| values[place].clone()) }
}

fn labels() -> Vec<String> {
    vec!["a".into(), "b c".into()]
}

/// Those of MySQL's own types that every store has.
pub fn usual_types() -> Vec<Sample> {
    use ColumnKind::*;
    let decimal = |whole: usize, scale: usize| {
        let highest = format!("{}.{}", "9".repeat(whole), "9".repeat(scale));
        json!([highest, format!("-{highest}"), format!("0.{:0>scale$}", 1)])
    };
    let point = json!({"srid": 4326, "wkb": "AQEAAAAAAAAAAAAmQAAAAAAAAEhA"});
    vec![
        sample("c_tinyint", Integer { bytes: 1, unsigned: false }, json!([127, -128, 0])),
        sample("c_int_unsigned", Integer { bytes: 4, unsigned: true }, json!([u32::MAX, 0, 1])),
        sample("c_bigint", BIGINT, json!([i64::MAX, i64::MIN, (1u64 << 53) + 1])),
        sample("c_bit", Bit { bits: 63 }, json!([i64::MAX, 0, 1])),
        sample("c_year", Year, json!([2155, 0, 1901])),
        sample("c_decimal", Decimal { precision: 38, scale: 10 }, decimal(28, 10)),
        sample("c_long_decimal", Decimal { precision: 65, scale: 30 }, decimal(35, 30)),
        sample("c_float", Float, json!([3.40282e38, -1.17549e-38, 0.1])),
        sample("c_double", Double, json!([1.797693134862315e308, 1e-300, 0.1 + 0.2])),
        sample("c_varchar", VARCHAR, json!(["😀".repeat(40), "", AWKWARD_TEXT])),
        sample("c_text", Text { max_chars: 1 << 24 }, json!(["é".repeat(40_000), "null", "2025-01-31"])),
        sample("c_blob", Binary { max_bytes: 65_535 }, json!(["////".repeat(1000), "", "AP8="])),
        sample("c_enum", Enum { labels: labels() }, json!(["b c", "a", ""])),
        sample("c_set", Set { labels: labels() }, json!(["a,b c", "", "a"])),
        sample("c_json", Json, json!([r#"{"a": {"b": [1, null]}}"#, "null", r#"[1, "two"]"#])),
        sample("c_date", Date, json!(["9999-12-31", "1000-01-01", "0000-00-00"])),
        sample(
            "c_datetime",
            DateTime { digits: 6 },
            json!(["9999-12-31T23:59:59.999999", "1000-01-01T00:00:00.000001", "2025-02-31T00:00:00.000000"]),
        ),
        sample(
            "c_timestamp",
            Timestamp { digits: 3 },
            json!(["2038-01-19T03:14:07.999Z", "1970-01-01T00:00:01.000Z", "0000-00-00T00:00:00.000Z"]),
        ),
        sample("c_time", Time { digits: 1 }, json!(["838:59:59.0", "-838:59:59.0", "-00:00:00.5"])),
        sample("c_geometry", Geometry, json!([point, point, null])),
        sample("c_vector", Vector, json!([[3e38, -2.5], [0.1, 0.5], null])),
    ]
}

/// The types that some builds of a store lack, in groups, each with what users call it.
pub fn further_types() -> Vec<(&'static str, Vec<Sample>)> {
    use ColumnKind::*;
    let document = json!({"color": "red", "size": {"w": 1.5, "tags": ["a", "b"]}, "since": "2025-01-31"});
    let clashing = json!({"color": {"r": 1}, "size": 7, "size.w": null, "none": {}, "mixed": [1, "a", [true]]});
    let child = vec![column("id", BIGINT), column("price", Decimal { precision: 9, scale: 2 }), column("sku", VARCHAR)];
    let item = |id: i64, price: Value, sku: Value| json!({"id": id, "price": price, "sku": sku});
    let items = json!([item(1, json!("12.50"), json!(AWKWARD_TEXT)), item(i64::MAX, Value::Null, Value::Null)]);
    let points = json!([{"lon": 180.0, "lat": 90.0}, {"lon": -180.0, "lat": -90.0}, {"lon": 11.575, "lat": 48.137}]);
    vec![
        ("BIGINT UNSIGNED", vec![sample("c_unsigned", Integer { bytes: 8, unsigned: true }, json!([u64::MAX, 0, 1]))]),
        (
            "the casts boolean, list and point",
            vec![
                sample("c_boolean", Boolean, json!([true, false, null])),
                sample("c_list", List { labels: labels() }, json!([labels(), [], ["a"]])),
                sample("c_point", Point, points),
            ],
        ),
        (
            "the cast json",
            vec![
                sample("c_object", JsonValue, json!([document, clashing, {}])),
                sample("c_value", JsonValue, json!(["12", 12, [1, {"a": null}]])),
            ],
        ),
        ("children", vec![sample("c_children", Children { columns: child }, json!([items, [], [items[0]]]))]),
    ]
}
