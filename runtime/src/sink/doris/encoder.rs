//! Turns rows into the lines of a load.

use super::load::DELETE_SIGN;
use crate::{
    model::ColumnKind,
    record::{json, render},
    sink::{Dates, Encoder, Row, Target, row::Lines},
};

/// Whether a record has a JSON value of any shape in such a column, which Doris keeps in its JSON type.
pub fn holds_json(kind: &ColumnKind) -> bool {
    matches!(kind, ColumnKind::JsonValue | ColumnKind::Children { .. } | ColumnKind::List { .. } | ColumnKind::Point)
}

/// Doris has no type for an instant. Without its zone, a time is stored as it is by every version.
pub fn dates(target: &Target) -> Dates {
    Dates::in_zone(target.epoch.stored_zone())
}

pub fn encoder(target: &Target) -> Box<dyn Encoder> {
    let (lines, schema, info) =
        (Lines::new(target, dates(target), DELETE_SIGN, "Doris"), &target.epoch.schema, &target.info);
    if info.max_bytes.is_empty() && !schema.columns.iter().any(|column| holds_json(&column.kind)) {
        return Box::new(lines);
    }
    let column = |column: &crate::model::Column| FittedColumn {
        name: column.name.clone(),
        is_json: holds_json(&column.kind),
        max_bytes: info.max_bytes.get(&column.name).copied(),
    };
    Box::new(Fitted { lines, columns: schema.columns.iter().map(column).collect(), key: schema.key.clone() })
}

/// For the tables whose rows can't be passed on as they are.
struct Fitted {
    lines: Lines,
    columns: Vec<FittedColumn>,
    key: Vec<usize>,
}

struct FittedColumn {
    name: String,
    is_json: bool,
    max_bytes: Option<u64>,
}

impl FittedColumn {
    /// A lax load may cut long text, and two keys would then be one row.
    fn check(&self, value: &[u8]) -> Result<(), String> {
        let is_too_long = |most: &u64| json::text(value).is_some_and(|text| text.len() as u64 > *most);
        self.max_bytes.filter(is_too_long).map_or(Ok(()), |most| {
            Err(format!("column {} holds {most} bytes in Doris. Shorten the value or widen the column", self.name))
        })
    }
}

impl Encoder for Fitted {
    fn encode(&self, row: &Row<'_>, body: &mut Vec<u8>) -> Result<u64, String> {
        let Some(after) = row.after else {
            let mut key = self.key.iter().zip(json::elements(row.key).skip(1));
            key.try_for_each(|(index, value)| self.columns[*index].check(value))?;
            return self.lines.encode(row, body);
        };
        let mut fitted = Vec::with_capacity(after.len() * 5 / 4);
        for (column, (name, value)) in self.columns.iter().zip(json::members(after)) {
            column.check(value)?;
            fitted.push(if fitted.is_empty() { b'{' } else { b',' });
            fitted.extend(name.iter().chain(b":"));
            // Doris parses a string's content as the JSON, and would make 1 of a bare `true`.
            if column.is_json && value != json::NULL {
                render::text(&mut fitted, &String::from_utf8_lossy(value));
            } else {
                fitted.extend_from_slice(value);
            }
        }
        fitted.push(b'}');
        self.lines.encode(&Row { after: Some(&fitted), ..*row }, body)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sink::fixtures::{INT, encode, target};

    #[test]
    fn json_of_any_shape_goes_as_its_text() {
        let json = || ColumnKind::JsonValue;
        let target = target(1, &[("id", INT), ("a", json()), ("b", json()), ("c", json()), ("d", json())]);
        let row = r#"{"id":1,"a":{"k":[1]},"b":"1","c":true,"d":null}"#;
        let (line, _) = encode(&*encoder(&target), r#"["t",1]"#, Some(row)).unwrap();
        assert!(line.starts_with(r#"{"id":1,"a":"{\"k\":[1]}","b":"\"1\"","c":"true","d":null,"_sync"#), "{line}");
    }

    #[test]
    fn a_key_that_doris_might_cut_is_refused_in_a_row_and_in_a_delete() {
        let mut target = target(1, &[("code", ColumnKind::Text { max_chars: 9 })]);
        target.info.max_bytes.insert("code".into(), 3);
        let encoder = encoder(&target);
        assert!(encode(&*encoder, r#"["t","a\"b"]"#, Some(r#"{"code":"a\"b"}"#)).is_ok());
        for after in [Some(r#"{"code":"éé"}"#), None] {
            assert!(encode(&*encoder, r#"["t","éé"]"#, after).unwrap_err().starts_with("column code holds 3 bytes"));
        }
    }
}
