//! Gives a table that exists MySQL's comments, but never in place of one that somebody wrote in Doris.

use std::collections::HashMap;

use syncline_crds::report::Reason;

use super::{
    definition::DorisColumn,
    frontend::{Frontend, quote},
    table::{Created, commented_columns},
};
use crate::{
    model::Comments,
    sink::{Failure, Target, sql::literal},
    telemetry::Shared,
};

#[derive(Default)]
pub struct Commenter {
    /// By table, MySQL's comments as they last were. A comment in Doris that equals one of these is ours to change.
    carried: Shared<HashMap<String, Comments>>,
}

impl Commenter {
    /// Whether any comment is changed, or without `applies` would be.
    pub async fn carry_over(&self, frontend: &Frontend, target: &Target, applies: bool) -> Result<bool, Failure> {
        let (name, wanted) = (&target.name, target.epoch.comments());
        let former = self.carried.lock().get(name).cloned().unwrap_or_default();
        if wanted.is_empty() && former.is_empty() {
            return Ok(false);
        }
        let mut columns = commented_columns(frontend, name).await?;
        columns.retain(|column| target.epoch.schema.position(&column.name).is_some());
        let clauses = clauses(wanted, &former, &Created::read(frontend, name).await?.comment, &columns);
        if !applies {
            return Ok(!clauses.is_empty());
        }
        for clause in &clauses {
            match frontend.sql(&format!("ALTER TABLE {} {clause}", frontend.qualified(name))).await {
                Ok(_) => {}
                Err(Failure::Unavailable(problem)) if problem.reason != Reason::SinkFailing => {
                    return Err(problem.into());
                }
                // No row should wait for a comment.
                Err(failure) => {
                    tracing::warn!("table {name} did not get MySQL's comments: {}", failure.into_problem());
                    return Ok(false);
                }
            }
        }
        self.carried.lock().insert(name.clone(), wanted.clone());
        Ok(!clauses.is_empty())
    }
}

fn clauses(wanted: &Comments, former: &Comments, table_comment: &str, columns: &[DorisColumn]) -> Vec<String> {
    let replacement = |present: &str, wanted: &str, former: &str| {
        (present != wanted && (present.is_empty() || present == former)).then(|| literal(wanted))
    };
    let of_column = |column: &DorisColumn| {
        let [wanted, former] = [wanted, former].map(|all| all.columns.get(&column.name).map_or("", String::as_str));
        Some(format!("MODIFY COLUMN {} COMMENT {}", quote(&column.name), replacement(&column.comment, wanted, former)?))
    };
    let of_table =
        replacement(table_comment, &wanted.table, &former.table).map(|text| format!("MODIFY COMMENT {text}"));
    of_table.into_iter().chain(columns.iter().filter_map(of_column)).collect()
}

#[cfg(test)]
mod tests {
    use super::{super::definition::wanted_columns, *};
    use crate::sink::fixtures::{INT, target};

    #[test]
    fn only_a_blank_or_a_comment_of_ours_is_replaced() {
        let all = |text: &str| Comments {
            table: text.into(),
            columns: ["blank", "ours", "theirs"].map(|name| (name.into(), text.into())).into(),
        };
        let mut columns =
            wanted_columns(&target(1, &[("blank", INT), ("ours", INT), ("theirs", INT)]), &<_>::default());
        (columns[1].comment, columns[2].comment) = ("old".into(), "an analyst's".into());
        assert_eq!(
            clauses(&all("new"), &all("old"), "an analyst's", &columns),
            ["MODIFY COLUMN `blank` COMMENT 'new'", "MODIFY COLUMN `ours` COMMENT 'new'"]
        );
    }
}
