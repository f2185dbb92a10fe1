//! Turns rows into the lines of an insert. Most tables' rows are passed on as they are.

use super::{
    composite::{Composite, as_json, companion},
    floats::{has_floats, spell_out},
    table::REMOVED,
};
use crate::{
    model::{Column, ColumnKind},
    record::{json, render},
    sink::{Dates, Encoder, Row, Target, row::Lines},
};

/// How one column's values are written.
struct Form {
    kind: ColumnKind,
    is_misread: bool,
    /// With what precedes the companion's value in a row.
    composite: Option<(Composite, Vec<u8>)>,
}

impl Form {
    fn new(target: &Target, column: &Column) -> Self {
        let label = || [&b","[..], &render::text_of(&companion(&column.name)), b":"].concat();
        Self {
            kind: column.kind.clone(),
            is_misread: has_floats(&column.kind) && target.info.misread_floats.contains(&column.name),
            composite: Composite::in_target(target, column).map(|composite| (composite, label())),
        }
    }

    fn is_as_recorded(&self) -> bool {
        !self.is_misread && self.composite.is_none() && self.kind != ColumnKind::JsonValue
    }

    fn write(&self, recorded: &[u8], out: &mut Vec<u8>, companions: &mut Vec<u8>) {
        let mut spelt = Vec::new();
        if self.is_misread {
            spell_out(&self.kind, recorded, &mut spelt);
        }
        let (value, is_null) = (if self.is_misread { &spelt[..] } else { recorded }, recorded == json::NULL);
        match &self.composite {
            Some((_, label)) if is_null => {
                render::null(out);
                companions.extend(label.iter().chain(json::NULL));
            }
            Some((composite, label)) => {
                let value = as_json(&self.kind, value);
                let exact = if composite.write(&self.kind, &value, out) { &[][..] } else { &value };
                companions.extend_from_slice(label);
                render::text(companions, &String::from_utf8_lossy(exact));
            }
            // In a `String` column, a JSON string must keep its quotes.
            None if self.kind == ColumnKind::JsonValue && !is_null => {
                render::text(out, &String::from_utf8_lossy(value))
            }
            None => out.extend_from_slice(value),
        }
    }
}

struct Rewriter {
    forms: Vec<Form>,
    lines: Lines,
}

pub fn encoder(target: &Target) -> Box<dyn Encoder> {
    let lines = Lines::new(target, Dates::in_zone(jiff::tz::TimeZone::UTC), REMOVED, "ClickHouse");
    let forms: Vec<_> = target.epoch.schema.columns.iter().map(|column| Form::new(target, column)).collect();
    if forms.iter().all(Form::is_as_recorded) { Box::new(lines) } else { Box::new(Rewriter { forms, lines }) }
}

impl Encoder for Rewriter {
    fn encode(&self, row: &Row<'_>, body: &mut Vec<u8>) -> Result<u64, String> {
        let Some(after) = row.after else { return self.lines.encode(row, body) };
        let (mut object, mut companions) = (Vec::with_capacity(after.len() + 64), Vec::new());
        for (form, (name, value)) in self.forms.iter().zip(json::members(after)) {
            object.push(if object.is_empty() { b'{' } else { b',' });
            object.extend(name.iter().chain(b":"));
            form.write(value, &mut object, &mut companions);
        }
        object.extend(companions.iter().chain(b"}"));
        self.lines.encode(&Row { after: Some(&object), ..*row }, body)
    }
}
