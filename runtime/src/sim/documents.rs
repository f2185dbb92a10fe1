//! Customers as documents: the manifest's entry, what a document must hold, and how the fake server reads one.
//!
//! The entry has a chain of lookups, a child that is captured too and cascades from its parent, a grandchild, and a
//! child in the parent's own table that links to no key.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::{Map, Value, json};

use super::{
    answers::ids,
    database::{CHILD, Database, FakeTable, PARENT, Snapshot, Values},
    store::Cells,
};
use crate::{
    model::{Document, Matching, Part, TOO_MANY_ROWS},
    mysql::{JobFailure, snapshot::Selector},
    record::Chunk,
};

/// The most orders that a customer may have.
pub const MAX_ORDERS: usize = 20;

pub fn entry() -> Value {
    let lookup = |table: &str, by: &str, name: &str| json!({"from": format!("shop.{table}"), "match": {by: "id"}, "columns": {"amount": name}});
    let items = json!({"from": "shop.items_0", "match": {"id": "amount"}, "as": "items"});
    let orders = json!({
        "from": "shop.orders", "match": {"id": "customer"}, "as": "orders", "maxRows": MAX_ORDERS,
        "lookups": [lookup("notes", "region", "note")], "children": [items],
    });
    let peers =
        json!({"from": "shop.customers", "match": {"tier": "tier"}, "as": "peers", "columns": {"include": ["id"]}});
    json!({
        "from": "shop.customers",
        "lookups": [lookup("notes", "tier", "level"), lookup("items_0", "level", "prize")],
        "children": [orders, peers],
    })
}

/// A customer's document. It shares no code with the product, or with the fake server below.
pub fn expected(tables: &Snapshot, id: i32) -> Option<Cells> {
    let [customers, orders, items, notes] = [PARENT, CHILD, "items_0", "notes"].map(|name| tables.get(name));
    let (customers, orders, items, notes) = (customers?, orders?, items?, notes?);
    let object = |table: &FakeTable, row: &Values| {
        Value::Object(Map::from_iter(table.columns.iter().cloned().zip(row.iter().map(|value| json!(value)))))
    };
    let amount = |table: &FakeTable, id: Option<i32>| table.rows.get(&id?)?[2];
    let order = |row: &Values| {
        let mut order = object(orders, row);
        order["note"] = json!(amount(notes, row[3]));
        order["items"] = items.rows.values().filter(|item| item[2] == row[0]).map(|item| object(items, item)).collect();
        order
    };
    let row = customers.rows.get(&id)?;
    let (mut document, level) = (object(customers, row), amount(notes, row[2]));
    (document["level"], document["prize"]) = (json!(level), json!(amount(items, level)));
    document["orders"] = orders.rows.values().filter(|order| order[2] == row[0]).map(order).collect();
    let peers = customers.rows.values().filter(|peer| peer[2].is_some() && peer[2] == row[2]);
    document["peers"] = peers.map(|peer| json!({"id": peer[0]})).collect();
    Some(cells_of(&document))
}

/// A store keeps an array as its checksum.
pub fn cells_of(row: &Value) -> Cells {
    let cell = |value: &Value| match value {
        Value::Array(rows) => {
            let rows = Vec::from_iter(rows.iter().map(cells_of));
            Some(crc32fast::hash(format!("{rows:?}").as_bytes()).into())
        }
        other => serde_json::from_value(other.clone()).unwrap(),
    };
    row.as_object().unwrap().iter().map(|(name, value)| (name.clone(), cell(value))).collect()
}

/// Whether it has a document with about three orders or more, and another.
pub fn is_overfull(chunk: &Chunk) -> bool {
    chunk.rows().count() > 1 && chunk.rows().any(|(_, image)| image.len() > 200)
}

/// The visible tables of a document's parts.
pub struct Parts<'a> {
    selector: &'a Selector,
    parts: &'a [Part],
    document: &'a Document,
    tables: Vec<Arc<FakeTable>>,
}

impl<'a> Parts<'a> {
    /// `None` if a table or a column is missing.
    pub fn open(database: &Database, selector: &'a Selector) -> Option<Self> {
        let table = |part: &Part| {
            let table = database.visible_table(&part.table.table)?;
            part.definition.schema.columns.iter().all(|column| table.columns.contains(&column.name)).then_some(table)
        };
        let document = selector.document.as_deref()?;
        Some(Self {
            selector,
            parts: &document.parts,
            document,
            tables: document.parts.iter().map(table).collect::<Option<_>>()?,
        })
    }

    pub fn read<'r>(&self, rows: impl Iterator<Item = &'r Values>) -> Chunk {
        let mut chunk = Chunk::default();
        rows.for_each(|row| chunk.push(&self.key(row), self.image(0, row).as_bytes()));
        chunk
    }

    pub fn trace(&self, mut part: usize, matching: &Matching, most: usize) -> Result<Chunk, JobFailure> {
        let mut rows = self.among(part, &matching.columns[0], &ids(&matching.keys));
        while part != 0 {
            let (parents, own) = &self.parts[part].link[0];
            let values = Vec::from_iter(rows.iter().filter_map(|row| self.value(part, row, own)));
            part = self.parts[part].parent;
            rows = self.among(part, parents, &values);
        }
        let mut chunk = Chunk::default();
        rows.iter().for_each(|row| chunk.push(&self.key(row), &[]));
        if rows.len() > most { Err(JobFailure::Overfull { row_bytes: 1 }) } else { Ok(chunk) }
    }

    fn key(&self, row: &Values) -> Vec<u8> {
        self.selector.layout.key_of([json!(row[0]).to_string().as_bytes()].into_iter())
    }

    fn position(&self, part: usize, column: &str) -> usize {
        self.tables[part].columns.iter().position(|name| name == column).unwrap()
    }

    fn value(&self, part: usize, row: &Values, column: &str) -> Option<i32> {
        row[self.position(part, column)]
    }

    fn among(&self, part: usize, column: &str, values: &[i32]) -> Vec<&Values> {
        let column = self.position(part, column);
        self.tables[part].rows.values().filter(|row| row[column].is_some_and(|value| values.contains(&value))).collect()
    }

    fn image(&self, level: usize, row: &Values) -> String {
        let columns = self.parts[level].definition.schema.columns.iter();
        let mut members = Vec::from_iter(columns.map(|column| json!(self.value(level, row, &column.name)).to_string()));
        let mut matched = BTreeMap::from([(level, row)]);
        for (index, part) in self.document.members(level) {
            let (parents, own) = &part.link[0];
            let link = matched.get(&part.parent).and_then(|parent| self.value(part.parent, parent, parents));
            let rows = self.among(index, own, link.as_slice());
            let images = Vec::from_iter(rows.iter().map(|row| self.image(index, row)));
            matched.extend(rows.first().map(|row| (index, *row)));
            members.push(match part.is_child {
                true if rows.len() > part.max_rows as usize => String::from_utf8_lossy(TOO_MANY_ROWS).into(),
                true => format!("[{}]", images.join(",")),
                false => images.first().cloned().unwrap_or("null".into()),
            });
        }
        format!("{{\"\":{}}}", members.join(",\"\":"))
    }
}
