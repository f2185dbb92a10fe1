//! Changes the columns of a target's table.

use std::collections::HashMap;

use syncline_crds::{DorisTable, same_column};

use super::{
    definition::{DorisColumn, changes, wanted_columns},
    encoder::dates,
    frontend::{Frontend, quote, text},
    table::{Created, commented_columns, create, existing_columns},
    types::DorisType,
};
use crate::{
    model::{ColumnEdit, ColumnKind},
    record::json,
    sink::{Failure, Progress, Target, sql::literal},
    telemetry::Shared,
};

/// Doris alters a table in the background, one change at a time.
#[derive(Default)]
pub struct Alterations {
    /// By table, the last change that Doris accepted from us.
    submitted: Shared<HashMap<String, String>>,
}

impl Alterations {
    pub async fn prepare(
        &self,
        frontend: &Frontend,
        target: &Target,
        options: &DorisTable,
    ) -> Result<Progress, Failure> {
        match self.alter(frontend, &target.name, |existing| changes(target, options, existing)).await {
            Err(Failure::Missing) => create(frontend, target, options).await.map(|()| Progress::Done),
            altered => altered,
        }
    }

    pub async fn drop_columns(
        &self,
        frontend: &Frontend,
        target: &Target,
        names: &[&str],
    ) -> Result<Progress, Failure> {
        let drops = |existing: &[DorisColumn]| {
            let dropped = existing.iter().filter(|column| !column.in_key && names.contains(&column.name.as_str()));
            Ok(dropped.map(|column| format!("DROP COLUMN {}", quote(&column.name))).collect())
        };
        self.alter(frontend, &target.name, drops).await
    }

    /// Submits changes until `plan` finds none left, or one is still running.
    async fn alter(
        &self,
        frontend: &Frontend,
        table: &str,
        plan: impl Fn(&[DorisColumn]) -> Result<Vec<String>, Failure>,
    ) -> Result<Progress, Failure> {
        loop {
            // In this order, a job that ends between the two questions is not taken for one that failed.
            let is_busy = is_busy(frontend, table).await?;
            let Some(change) = plan(&commented_columns(frontend, table).await?)?.into_iter().next() else {
                self.submitted.lock().remove(table);
                return Ok(Progress::Done);
            };
            if is_busy {
                return Ok(Progress::Pending);
            }
            if self.submitted.lock().remove(table).as_ref() == Some(&change) {
                let cause = format!("Doris did not carry out `{change}` on table {table}. See SHOW ALTER TABLE COLUMN");
                return Err(Failure::Refused(cause));
            }
            frontend.ddl(&format!("ALTER TABLE {} {change}", frontend.qualified(table))).await?;
            self.submitted.lock().insert(table.to_owned(), change);
        }
    }
}

/// Whether Doris is rewriting the table.
async fn is_busy(frontend: &Frontend, table: &str) -> Result<bool, Failure> {
    // The filter heeds case, even where names do not.
    let (database, name) = (quote(&frontend.database), literal(&Created::read(frontend, table).await?.name));
    let last_job =
        format!("SHOW ALTER TABLE COLUMN FROM {database} WHERE TableName = {name} ORDER BY CreateTime DESC LIMIT 1");
    Ok(frontend
        .sql(&last_job)
        .await?
        .first()
        .is_some_and(|job| !matches!(text(job, "State"), "FINISHED" | "CANCELLED")))
}

/// Adds columns with a default, and renames columns. Doris changes only metadata for both.
pub async fn edit_columns(
    frontend: &Frontend,
    target: &Target,
    options: &DorisTable,
    edits: &[ColumnEdit],
) -> Result<Progress, Failure> {
    if is_busy(frontend, &target.name).await? {
        return Ok(Progress::Pending);
    }
    let existing = existing_columns(frontend, &target.name).await?;
    let clauses = edits.iter().map(|edit| edit_clause(target, options, &existing, edit));
    let Some(clauses) = clauses.collect::<Option<Vec<_>>>() else { return Ok(Progress::NeedsCopy) };
    for clause in clauses {
        match frontend.ddl(&format!("ALTER TABLE {} {clause}", frontend.qualified(&target.name))).await {
            // Such as for a column that an index or a view uses. The error could quote the default.
            Err(Failure::Refused(_)) => return Ok(Progress::NeedsCopy),
            outcome => outcome?,
        }
    }
    // A table without light_schema_change gets its column later, from a job that may yet fail.
    let edited = existing_columns(frontend, &target.name).await?;
    let is_made = |edit: &ColumnEdit| {
        let (ColumnEdit::Add { column: name, .. } | ColumnEdit::Rename { to: name, .. }) = edit;
        edited.iter().any(|column| column.name == *name)
    };
    Ok(if edits.iter().all(is_made) { Progress::Done } else { Progress::NeedsCopy })
}

/// `None` if only a copy is sure to give the rows what they should have.
fn edit_clause(target: &Target, options: &DorisTable, existing: &[DorisColumn], edit: &ColumnEdit) -> Option<String> {
    let find = |name: &str| existing.iter().find(|column| same_column(&column.name, name));
    match edit {
        ColumnEdit::Add { column: name, value } => {
            let column = wanted_columns(target, options).into_iter().find(|column| column.name == *name)?;
            let is_plain = !column.in_key && !matches!(column.data_type, DorisType::Json | DorisType::Other(_));
            let kind = &target.epoch.schema.columns[target.epoch.schema.position(name)?].kind;
            let default = default_text(target, kind, value).filter(|_| is_plain && find(name).is_none())?;
            Some(format!("ADD COLUMN {}", DorisColumn { default: Some(default), ..column }.definition()))
        }
        ColumnEdit::Rename { from, to } => {
            find(from).filter(|column| !column.in_key && find(to).is_none())?;
            Some(format!("RENAME COLUMN {} {}", quote(from), quote(to)))
        }
    }
}

/// The text that Doris reads as a load's `value` would be, if there is one.
fn default_text(target: &Target, kind: &ColumnKind, value: &str) -> Option<String> {
    if kind.is_date() {
        let mut stored = Vec::new();
        dates(target).write(value.as_bytes(), &mut stored);
        return Some(json::text(&stored)?.replace('T', " "));
    }
    if *kind == ColumnKind::Boolean {
        return Some(u8::from(value == "true").to_string());
    }
    // Some versions keep a default's escapes as they are written, and a few words stand for a function or for NULL.
    let has_escapes = |text: &str| text.contains(|letter: char| matches!(letter, '\'' | '\\') || letter.is_control());
    let is_keyword = |text: &str| text.eq_ignore_ascii_case("null") || text.to_uppercase().starts_with("CURRENT_");
    json::text(value.as_bytes()).filter(|text| !has_escapes(text) && !is_keyword(text)).map(Into::into)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sink::fixtures::{INT, target};

    fn clause(kind: ColumnKind, edit: ColumnEdit) -> Option<String> {
        let options = DorisTable::default();
        let existing = wanted_columns(&target(1, &[("id", INT), ("old", INT)]), &options);
        edit_clause(&target(1, &[("id", INT), ("old", INT), ("new", kind)]), &options, &existing, &edit)
    }

    #[test]
    fn a_default_is_used_only_where_doris_reads_it_exactly() {
        let default = |kind, value: &str| {
            let clause = clause(kind, ColumnEdit::Add { column: "new".into(), value: value.into() })?;
            Some(clause.split_once(" DEFAULT ")?.1.to_owned())
        };
        let text = || ColumnKind::Text { max_chars: 20 };
        assert_eq!(default(text(), r#""""#).as_deref(), Some("''"));
        assert_eq!(default(ColumnKind::Boolean, "true").as_deref(), Some("'1'"));
        let stamp = default(ColumnKind::Timestamp { digits: 1 }, r#""2025-01-31T08:00:00.5Z""#);
        assert_eq!(stamp.as_deref(), Some("'2025-01-31 08:00:00.5'"));
        for (kind, value) in [
            (text(), r#""it's""#),
            (text(), r#""current_timestamp""#),
            (ColumnKind::Date, r#""0000-00-00""#),
            (ColumnKind::JsonValue, "1"),
        ] {
            assert_eq!(default(kind, value), None, "{value}");
        }
    }

    #[test]
    fn a_name_that_is_taken_or_in_the_key_needs_a_copy() {
        let rename = |from: &str, to: &str| clause(INT, ColumnEdit::Rename { from: from.into(), to: to.into() });
        assert_eq!(rename("old", "new").as_deref(), Some("RENAME COLUMN `old` `new`"));
        assert_eq!([rename("id", "new"), rename("old", "ID"), rename("gone", "new")], [None, None, None]);
        assert_eq!(clause(INT, ColumnEdit::Add { column: "old".into(), value: "1".into() }), None);
    }
}
