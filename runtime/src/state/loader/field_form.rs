//! The form in which an index's field takes a column's values, where that is not the usual one.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model::{Column, ColumnKind};

/// By the field's path, in which a child's column follows its array's name and a dot.
pub type FieldForms = BTreeMap<String, FieldForm>;

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum FieldForm {
    /// JSON as it is, for a field that its owner has shaped.
    Plain,
    /// Objects of at most this depth, whose leaves become terms.
    Flat {
        depth: u32,
        skips_long_text: bool,
    },
    /// JSON's text, in place of an object.
    Text,
    Boolean,
    Number,
    /// A point as Well-Known Text.
    Wkt,
    /// By a strftime pattern, which has this many digits of a second.
    Date {
        pattern: String,
        digits: u8,
    },
    /// Since 1970, in seconds or, with 3 digits, in milliseconds.
    Epoch {
        digits: u8,
    },
}

impl FieldForm {
    /// How many digits of a second it keeps, if it is for dates.
    pub fn digits(&self) -> Option<u8> {
        match self {
            Self::Date { digits, .. } | Self::Epoch { digits } => Some(*digits),
            _ => None,
        }
    }
}

/// The column with a kind that tells apart only the values that its field does.
pub fn as_stored(column: &Column, forms: &FieldForms) -> Column {
    fn coarsen(parent: &str, column: &mut Column, forms: &FieldForms) {
        let path = format!("{parent}{}", column.name);
        match (&mut column.kind, forms.get(&path)) {
            (ColumnKind::Children { columns }, _) => {
                columns.iter_mut().for_each(|child| coarsen(&format!("{path}."), child, forms));
            }
            (ColumnKind::DateTime { digits } | ColumnKind::Timestamp { digits }, Some(form)) => {
                *digits = form.digits().unwrap_or(*digits).min(*digits);
            }
            (kind, Some(FieldForm::Boolean)) => *kind = ColumnKind::Boolean,
            _ => {}
        }
    }
    let mut column = column.clone();
    coarsen("", &mut column, forms);
    column
}
