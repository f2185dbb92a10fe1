//! Turns a Stream Load's headers and JSON lines into rows, and applies all of them or none.

use std::collections::HashMap;

use axum::http::HeaderMap;
use jiff::tz::Offset;
use serde_json::value::RawValue;

use super::{
    Refusal,
    catalog::{Sequence, StoredRow, Table},
    not_modelled,
    serve::header,
    value::{CLUSTER_ZONE, Cell, Type},
};

const DELETE_SIGN: &str = "__DORIS_DELETE_SIGN__";

#[derive(Default)]
pub struct Counts {
    pub total: usize,
    pub filtered: usize,
    /// Quotes the row, as Doris does.
    pub first_error: Option<String>,
}

pub fn lines(body: &[u8]) -> impl Iterator<Item = &[u8]> {
    body.split(|byte| *byte == b'\n').filter(|line| !line.is_empty())
}

/// Also returns whether the rows were applied.
pub fn apply(
    table: &mut Table,
    headers: &HeaderMap,
    body: &[u8],
    most_string_bytes: usize,
) -> Result<(Counts, bool), Refusal> {
    let plan = Plan::new(table, headers).map_err(|refusal| format!("[ANALYSIS_ERROR]TStatus: {refusal}"))?;
    let (mut counts, mut rows) = (Counts::default(), Vec::new());
    for line in lines(body) {
        counts.total += 1;
        match plan.row(table, line, most_string_bytes) {
            Ok(row) => rows.push(row),
            Err(reason) => {
                counts.filtered += 1;
                let line = String::from_utf8_lossy(line);
                counts.first_error.get_or_insert_with(|| format!("{reason}. Src line: {line:.200}"));
            }
        }
    }
    let applied = counts.filtered as f64 <= plan.max_filter_ratio * counts.total as f64;
    if applied {
        // Doris promises no order within a load, so a client that relies on one must fail here.
        rows.into_iter().rev().for_each(|row| table.write(row));
    }
    Ok((counts, applied))
}

struct Plan {
    /// For each of the table's columns, the JSON key that fills it.
    fields: Vec<Option<String>>,
    reads_delete_sign: bool,
    deletes_all: bool,
    sequence_field: Option<String>,
    strict: bool,
    /// The columns that are not listed keep their values.
    is_partial: bool,
    max_filter_ratio: f64,
    zone: Offset,
}

impl Plan {
    fn new(table: &Table, headers: &HeaderMap) -> Result<Self, Refusal> {
        let header = |name| header(headers, name);
        check_headers(&header)?;
        let names = |list: &str| list.split(',').map(|name| name.trim().trim_matches('`').to_owned()).collect();
        let listed: Vec<String> = match header("columns") {
            Some(list) if list.split('`').step_by(2).any(|unquoted| unquoted.contains('=')) => {
                return Err(not_modelled("expressions in `columns`"));
            }
            Some(list) => names(list),
            None => {
                let hidden = header("hidden_columns").map_or_else(Vec::new, names);
                table.columns.iter().map(|column| column.name.clone()).chain(hidden).collect()
            }
        };
        let find = |name: &str| listed.iter().find(|field| field.eq_ignore_ascii_case(name)).cloned();
        let fields: Vec<_> = table.columns.iter().map(|column| find(&column.name)).collect();
        for (column, field) in table.columns.iter().zip(&fields) {
            if field.is_none() && !column.nullable && column.default == Cell::Null {
                return Err(format!("Column has no default value. column: {}", column.name));
            }
        }

        let sequence_field = header("function_column.sequence_col").and_then(find);
        let unspecified = || Err("Table has sequence column, need to specify the sequence column".to_owned());
        match (&table.sequence, &sequence_field) {
            (Sequence::None, Some(_)) => return Err("There is no sequence column in the table".to_owned()),
            (Sequence::Hidden(_), None) => return unspecified(),
            (Sequence::Column(name), _) if find(name).is_none() => return unspecified(),
            _ => {}
        }
        Ok(Self {
            fields,
            reads_delete_sign: table.unique && find(DELETE_SIGN).is_some(),
            deletes_all: header("merge_type") == Some("DELETE"),
            sequence_field,
            is_partial: header("partial_columns") == Some("true"),
            strict: header("strict_mode") == Some("true"),
            max_filter_ratio: header("max_filter_ratio").map_or(Ok(0.0), str::parse).map_err(|_| "Invalid ratio")?,
            zone: match header("timezone") {
                None => CLUSTER_ZONE,
                Some("UTC" | "Etc/UTC" | "+00:00") => Offset::UTC,
                Some(_) => return Err(not_modelled("that time zone")),
            },
        })
    }

    /// An error is the reason why the row is filtered out.
    fn row(&self, table: &Table, line: &[u8], most_string_bytes: usize) -> Result<StoredRow, Refusal> {
        let object: HashMap<String, &RawValue> = serde_json::from_slice(line).map_err(|_| "Parse json data failed")?;
        let read = |field: &str, data_type: Type| -> Result<Option<Cell>, Refusal> {
            let Some(json) = object.get(field).map(|raw| raw.get()) else { return Ok(None) };
            let converted = match json {
                "null" => Ok(Cell::Null),
                _ if json.starts_with('"') => {
                    let text: String = serde_json::from_str(json).map_err(|_| "Parse json data failed")?;
                    data_type.convert(&text, self.zone).or_else(|why| self.lenient(data_type, &text, why))
                }
                _ => data_type.convert(json, self.zone).or_else(|why| self.lenient(data_type, json, why)),
            };
            converted.map(Some).map_err(|why| format!("column({field}) value is incorrect: {why}"))
        };

        let mut cells = Vec::with_capacity(self.fields.len());
        for (column, field) in table.columns.iter().zip(&self.fields) {
            let given = field.as_ref().map(|field| read(field, column.data_type)).transpose()?.flatten();
            let cell = given.unwrap_or_else(|| column.default.clone());
            if cell == Cell::Null && !column.nullable {
                return Err(format!("column({}) values is null while columns is not nullable", column.name));
            }
            if matches!(&cell, Cell::Text(text) if text.len() > most_string_bytes) {
                let name = &column.name;
                return Err(format!("column_name[{name}], the length of input string is too long than vec schema"));
            }
            cells.push(cell);
        }
        if self.is_partial {
            let key = &cells[..table.columns.iter().take_while(|column| column.in_key).count()];
            match table.rows.get(key).filter(|stored| !stored.deleted) {
                Some(stored) => {
                    let unlisted = (0..cells.len()).filter(|index| self.fields[*index].is_none());
                    unlisted.for_each(|index| cells[index] = stored.cells[index].clone());
                }
                None if self.strict => {
                    return Err("partial update in strict mode only support updating rows with an existing key".into());
                }
                None => {}
            }
        }
        let sequence = match (&table.sequence, &self.sequence_field) {
            (Sequence::Column(name), _) => cells[table.position(name)?].clone(),
            (Sequence::Hidden(data_type), Some(field)) => read(field, *data_type)?.unwrap_or(Cell::Null),
            _ => Cell::Null,
        };
        let sign = if self.reads_delete_sign { read(DELETE_SIGN, Type::Boolean)? } else { None };
        Ok(StoredRow { cells, sequence, deleted: self.deletes_all || sign == Some(Cell::Integer(1)) })
    }

    /// Without strict mode, Doris silently cuts a long string and stores NULL for any other bad value.
    fn lenient(&self, data_type: Type, text: &str, why: Refusal) -> Result<Cell, Refusal> {
        match data_type {
            _ if self.strict => Err(why),
            Type::Char(bytes) | Type::Varchar(bytes) => {
                Ok(Cell::Text(text[..text.floor_char_boundary(bytes)].to_owned()))
            }
            _ => Ok(Cell::Null),
        }
    }
}

fn check_headers<'a>(header: &impl Fn(&'static str) -> Option<&'a str>) -> Result<(), Refusal> {
    if header("group_commit").is_some_and(|mode| mode != "off_mode") && header("label").is_some() {
        return Err("label and group_commit can't be set at the same time".to_owned());
    }
    if header("timeout").is_some_and(|seconds| !seconds.parse().is_ok_and(|n: u32| (1..=259_200).contains(&n))) {
        return Err("Invalid timeout".to_owned());
    }
    if header("strict_mode").is_some_and(|mode| mode != "true" && mode != "false") {
        return Err("Invalid strict mode format. Must be bool type".to_owned());
    }
    match (header("merge_type").unwrap_or("APPEND"), header("delete")) {
        ("APPEND" | "DELETE", None) => {}
        ("MERGE", None) => return Err("Excepted DELETE ON clause when merge type is MERGE.".to_owned()),
        ("MERGE", Some(_)) => return Err(not_modelled("delete conditions")),
        ("APPEND" | "DELETE", Some(_)) => {
            return Err("Not support DELETE ON clause when merge type is not MERGE.".to_owned());
        }
        (other, _) => return Err(format!("Invalid merge type {other}")),
    }
    if header("format") != Some("json") || header("read_json_by_line") != Some("true") {
        return Err(not_modelled("any format but `format: json` with `read_json_by_line: true`"));
    }
    let unmodelled = ["compress_type", "jsonpaths", "two_phase_commit", "where", "strip_outer_array"];
    match unmodelled.into_iter().find(|name| header(name).is_some_and(|value| value != "false")) {
        Some(name) => Err(not_modelled(&format!("the header {name}"))),
        None => Ok(()),
    }
}
