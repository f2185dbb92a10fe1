//! Turns a Stream Load's headers and JSON lines into rows. The plan follows `NereidsStreamLoadPlanner.java`, the values
//! `new_json_reader.cpp`, and strict mode the manual's `handling-messy-data`.

use std::collections::HashMap;

use axum::http::HeaderMap;
use jiff::tz::Offset;
use serde_json::value::RawValue;

use super::{
    Refusal,
    catalog::{Catalog, TableName, Wording, refusal},
    group_commit::MOST_ROWS_CHECKED,
    not_modelled,
    serve::header,
    table::{Column, Sequence, StoredRow, Table},
    value::{CLUSTER_ZONE, Cell, Type},
};

const DELETE_SIGN: &str = "__DORIS_DELETE_SIGN__";

#[derive(Default)]
pub struct Counts {
    pub total: usize,
    pub filtered: usize,
    /// The reason and the line. Both quote the row, as Doris does.
    pub first_error: Option<(String, String)>,
}

pub fn lines(body: &[u8]) -> impl Iterator<Item = &[u8]> {
    body.split(|byte| *byte == b'\n').filter(|line| !line.is_empty())
}

/// How a backend passes on the frontend's refusal.
pub fn in_analysis(refusal: Refusal) -> Refusal {
    format!("[ANALYSIS_ERROR]TStatus: {refusal}")
}

/// Gives no rows if too many were bad.
pub fn read(
    catalog: &Catalog,
    name: &TableName,
    headers: &HeaderMap,
    body: &[u8],
    is_grouped: bool,
) -> Result<(Counts, Option<Vec<StoredRow>>), Refusal> {
    let table = catalog.databases.table(name, Wording::Load).map_err(in_analysis)?;
    let plan = Plan::new(table, headers, catalog.settings.release.has_new_key_behaviour()).map_err(in_analysis)?;
    if plan.is_partial {
        catalog.schema_changes.allow_partial_update(name).map_err(in_analysis)?;
    }
    let (mut counts, mut rows) = (Counts::default(), Vec::new());
    for line in lines(body) {
        counts.total += 1;
        match plan.row(table, line, catalog.most_string_bytes) {
            Ok(row) => rows.push(row),
            Err(reason) => {
                counts.filtered += 1;
                counts.first_error.get_or_insert_with(|| (reason, format!("{:.200}", String::from_utf8_lossy(line))));
            }
        }
    }
    let passes = counts.filtered as f64 <= plan.max_filter_ratio * counts.total as f64
        || (is_grouped && counts.total > MOST_ROWS_CHECKED);
    Ok((counts, passes.then_some(rows)))
}

pub fn write(catalog: &mut Catalog, name: &TableName, rows: Vec<StoredRow>) -> Result<(), Refusal> {
    let most_partitions = catalog.settings.max_auto_partition_num;
    let table = catalog.databases.table_mut(name, Wording::Load)?;
    if let Some(partitioning) = &mut table.partitioning {
        let mut partitions = partitioning.partitions.clone();
        partitions.extend(rows.iter().filter_map(|row| partitioning.partition_of(row)));
        // The manual's `data-faq`.
        if partitions.len() > most_partitions {
            return Err(format!(
                "[RUNTIME_ERROR]create partition failed. partition numbers will exceed limit variable \
                 max_auto_partition_num {most_partitions}"
            ));
        }
        partitioning.partitions = partitions;
    }
    // Doris promises no order within a load, so a client that relies on one must fail here.
    rows.into_iter().rev().for_each(|row| table.write(row));
    Ok(())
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
    /// Whether a partial update may add a row.
    adds_keys: bool,
    max_filter_ratio: f64,
    zone: Offset,
}

impl Plan {
    fn new(table: &Table, headers: &HeaderMap, has_new_key_behaviour: bool) -> Result<Self, Refusal> {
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
        let (is_partial, strict) = (header("partial_columns") == Some("true"), header("strict_mode") == Some("true"));
        if is_partial && !table.views.is_empty() {
            return Err(refusal("Can't do partial update on merge-on-write Unique table with sync materialized view."));
        }
        for (column, _) in table.columns.iter().zip(&fields).filter(|(_, field)| field.is_none()) {
            let name = &column.name;
            if is_partial && column.in_key && !column.auto_increments {
                return Err(refusal(format_args!("Partial update should include all key columns, missing: {name}")));
            } else if !is_partial && !column.fills_itself() {
                return Err(format!("Column has no default value. column: {name}"));
            }
        }
        let adds_keys = match header("partial_update_new_key_behavior").map(str::to_uppercase).as_deref() {
            _ if !has_new_key_behaviour => !strict,
            None | Some("APPEND") => true,
            Some("ERROR") => false,
            Some(other) => return Err(format!("Invalid partial_update_new_key_behavior {other}")),
        };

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
            is_partial,
            adds_keys,
            strict,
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
            let text = match json {
                "null" => return Ok(Some(Cell::Null)),
                "true" => "1".to_owned(),
                "false" => "0".to_owned(),
                _ if json.starts_with('"') => serde_json::from_str(json).map_err(|_| "Parse json data failed")?,
                _ => json.to_owned(),
            };
            self.convert(field, data_type, &text).map(Some)
        };

        let mut cells = Vec::with_capacity(self.fields.len());
        for (column, field) in table.columns.iter().zip(&self.fields) {
            let given = field.as_ref().map(|field| read(field, column.data_type)).transpose()?.flatten();
            let cell = given.unwrap_or_else(|| column.default_cell());
            if matches!(&cell, Cell::Text(text) if text.len() > most_string_bytes) {
                let name = &column.name;
                return Err(format!("column_name[{name}], the length of input string is too long than vec schema"));
            }
            cells.push(cell);
        }
        if self.is_partial {
            match table.rows.get(&cells[..table.key_length()]).filter(|stored| !stored.deleted) {
                Some(stored) => {
                    let unlisted = (0..cells.len()).filter(|index| self.fields[*index].is_none());
                    unlisted.for_each(|index| cells[index] = stored.cells[index].clone());
                }
                None if self.adds_keys => {}
                None => return Err("Can't append new rows in partial update".into()),
            }
        }
        let is_unfilled =
            |(column, cell): &(&Column, &Cell)| **cell == Cell::Null && !column.nullable && !column.auto_increments;
        if let Some((column, _)) = table.columns.iter().zip(&cells).find(is_unfilled) {
            return Err(format!("column({}) values is null while columns is not nullable", column.name));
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
    fn convert(&self, field: &str, data_type: Type, text: &str) -> Result<Cell, Refusal> {
        data_type.convert(text, self.zone).or_else(|why| match (data_type, self.strict) {
            (Type::Char(_) | Type::Varchar(_), true) => Err(format!("column_name[{field}], {why}")),
            (Type::Char(bytes) | Type::Varchar(bytes), false) => {
                Ok(Cell::Text(text[..text.floor_char_boundary(bytes)].to_owned()))
            }
            (_, true) => {
                Err(format!("column({field}) value is incorrect while strict mode is true, src value is {text:.200}"))
            }
            (_, false) => Ok(Cell::Null),
        })
    }
}

fn check_headers<'a>(header: &impl Fn(&'static str) -> Option<&'a str>) -> Result<(), Refusal> {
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
    let unmodelled = ["unique_key_update_mode", "jsonpaths", "two_phase_commit", "where", "strip_outer_array"];
    match unmodelled.into_iter().find(|name| header(name).is_some_and(|value| value != "false")) {
        Some(name) => Err(not_modelled(&format!("the header {name}"))),
        None => Ok(()),
    }
}
