//! Reads what a target's table is like, and creates it.

use syncline_crds::{DorisTable, report::Problem, same_column};

use super::{
    definition::{DorisColumn, USUAL_REPLICAS, changes, check_model, create_statement},
    frontend::{Backends, Frontend, quote, text},
    query_port::SqlRow,
    refusal::mentions,
    reply::VIEW_FORBIDS_PARTIAL_UPDATES,
    types::DorisType,
};
use crate::{
    sink::{Failure, OWN_PREFIX, Target},
    state::TargetInfo,
};

/// Unless `table_name_length_limit` is raised, which only an administrator can read.
const MAX_NAME_CHARS: usize = 64;
const SHORTEN: &str = "Give it a shorter name with tables[].to, or raise table_name_length_limit in Doris";

/// Without their comments.
pub async fn existing_columns(frontend: &Frontend, table: &str) -> Result<Vec<DorisColumn>, Failure> {
    let column = |row: &SqlRow| DorisColumn {
        name: text(row, "Field").to_owned(),
        data_type: DorisType::parse(text(row, "Type")),
        in_key: text(row, "Key").eq_ignore_ascii_case("true"),
        nullable: text(row, "Null").eq_ignore_ascii_case("yes"),
        default: row.get("Default").cloned(),
        comment: String::new(),
        is_auto_increment: mentions(text(row, "Extra"), &["auto_increment"]),
    };
    Ok(frontend.sql(&format!("DESC {}", frontend.qualified(table))).await?.iter().map(column).collect())
}

pub async fn commented_columns(frontend: &Frontend, table: &str) -> Result<Vec<DorisColumn>, Failure> {
    let mut columns = existing_columns(frontend, table).await?;
    for row in frontend.sql(&format!("SHOW FULL COLUMNS FROM {}", frontend.qualified(table))).await? {
        if let Some(column) = columns.iter_mut().find(|column| column.name == text(&row, "Field")) {
            column.comment = text(&row, "Comment").into();
        }
    }
    Ok(columns)
}

/// What SHOW CREATE TABLE gives.
pub struct Created {
    /// As Doris stores it, which may be in lower case.
    pub name: String,
    pub comment: String,
    /// Without the lines of the columns and of the comment, where a comment's words could pass for a clause.
    pub clauses: String,
}

impl Created {
    pub async fn read(frontend: &Frontend, table: &str) -> Result<Self, Failure> {
        let rows = frontend.sql(&format!("SHOW CREATE TABLE {}", frontend.qualified(table))).await?;
        let row = rows.into_iter().next().unwrap_or_default();
        Ok(Self::parse(row.get("Table").map_or(table, String::as_str), text(&row, "Create Table")))
    }

    fn parse(name: &str, statement: &str) -> Self {
        let quoted = statement.lines().find_map(|line| line.strip_prefix("COMMENT ")).unwrap_or_default();
        let comment =
            quoted.get(1..).and_then(|rest| rest.strip_suffix(['\'', '"']).or(Some(rest))).unwrap_or_default();
        // Some versions give this to a table that has none.
        let comment = if comment == "OLAP" { "" } else { comment };
        let clauses = statement.lines().filter(|line| !line.starts_with("  `") && !line.starts_with("COMMENT "));
        Self {
            name: name.into(),
            comment: comment.replace("\\\"", "\"").replace("\\'", "'"),
            clauses: Vec::from_iter(clauses).join("\n"),
        }
    }
}

/// What must change for the table to hold the target's rows.
pub async fn inspect(frontend: &Frontend, target: &Target, options: &DorisTable) -> Result<Vec<String>, Failure> {
    let (table, existing) = (frontend.qualified(&target.name), existing_columns(frontend, &target.name).await?);
    check_model(&table, target, options, &Created::read(frontend, &target.name).await?.clauses)?;
    changes(target, options, &existing)
}

pub async fn info(frontend: &Frontend, target: &Target) -> Result<TargetInfo, Failure> {
    let (existing, server) = (existing_columns(frontend, &target.name).await?, frontend.query_port.server().await?);
    let is_ours = |column: &&DorisColumn| {
        column.name.starts_with(OWN_PREFIX) || target.own_columns.iter().any(|own| same_column(own, &column.name))
    };
    let (schema, written) = (&target.epoch.schema, Vec::from_iter(existing.iter().filter(is_ours)));
    let is_partial = written.len() < existing.len();
    let limit = |column: &&DorisColumn| {
        let DorisType::Varchar(bytes) = column.data_type else { return None };
        let wanted = DorisType::of(&schema.columns[schema.position(&column.name)?].kind);
        (!matches!(wanted, DorisType::Varchar(longest) if longest <= bytes)).then(|| (column.name.clone(), bytes))
    };
    let is_lax = is_partial && !server.has_strict_partial_updates();
    // A default can never be taken away, and would fill the column of each row that is written without it.
    let is_dropped_with_default =
        |column: &&&DorisColumn| column.nullable && column.default.is_some() && schema.position(&column.name).is_none();
    Ok(TargetInfo {
        extra_key: target.beyond_key(existing.iter().filter(|column| column.in_key).map(|column| column.name.as_str())),
        written_columns: is_partial.then(|| written.iter().map(|column| column.name.clone()).collect()),
        max_bytes: written.iter().filter(|_| is_lax).filter_map(limit).collect(),
        nulled_columns: written.iter().filter(is_dropped_with_default).map(|column| column.name.clone()).collect(),
        rounds_floats: server.rounds_floats(),
        ..TargetInfo::default()
    })
}

/// Refuses a table that needs partial updates and can't take them.
pub async fn check_views(frontend: &Frontend, target: &Target) -> Result<(), Failure> {
    if info(frontend, target).await?.written_columns.is_none() {
        return Ok(());
    }
    let columns = frontend.sql(&format!("DESC {} ALL", frontend.qualified(&target.name))).await?;
    // A rollup is an index too, and only a view's columns are defined by expressions.
    match columns.iter().any(|column| !text(column, "DefineExpr").is_empty()) {
        true => Err(Failure::Refused(VIEW_FORBIDS_PARTIAL_UPDATES.into())),
        false => Ok(()),
    }
}

pub fn check_name(name: &str) -> Result<(), Failure> {
    let cause = format!("the name {name} has over {MAX_NAME_CHARS} characters, which Doris refuses by default");
    if name.chars().count() > MAX_NAME_CHARS { Err(Failure::Refused(format!("{cause}. {SHORTEN}"))) } else { Ok(()) }
}

/// For `syncline check`, if new tables would be less safe than usual.
pub async fn advise_on_replicas(frontend: &Frontend, options: &DorisTable) -> Result<Option<String>, Failure> {
    if frontend.query_port.server().await?.is_decoupled || chooses_replicas(options) {
        return Ok(None);
    }
    let few = frontend.backends().await.filter(|backends| backends.registered < USUAL_REPLICAS.into());
    Ok(few.map(|backends| fewer_replicas("a new table", backends.registered)))
}

fn chooses_replicas(options: &DorisTable) -> bool {
    options.replicas.is_some() || options.properties.keys().any(|name| name.starts_with("replication_"))
}

fn fewer_replicas(table: &str, replicas: usize) -> String {
    format!(
        "Doris has too few backends for {USUAL_REPLICAS} replicas, so {table} gets {replicas}. Set \
         table.replicas once it has more"
    )
}

/// Unless the manifest says, with three replicas, or as many as the cluster has room for with every backend up.
pub async fn create(frontend: &Frontend, target: &Target, options: &DorisTable) -> Result<(), Failure> {
    let (table, is_decoupled) = (frontend.qualified(&target.name), frontend.query_port.server().await?.is_decoupled);
    let (mut replicas, mut has_made_database) = (options.replicas.unwrap_or(USUAL_REPLICAS), false);
    loop {
        match frontend.ddl(&create_statement(&table, target, options, (!is_decoupled).then_some(replicas))?).await {
            // Only now, since a user with privileges on single tables may not even try.
            Err(Failure::Missing) if !has_made_database => {
                frontend.ddl(&format!("CREATE DATABASE IF NOT EXISTS {}", quote(&frontend.database))).await?;
                has_made_database = true;
            }
            Err(Failure::Unavailable(problem))
                if mentions(&problem.message, &["replication num"]) && replicas > 1 && !chooses_replicas(options) =>
            {
                let advice = match frontend.backends().await {
                    Some(Backends { registered, alive }) if alive == registered || registered < replicas.into() => {
                        replicas -= 1;
                        continue;
                    }
                    Some(_) => "Bring its backends up, or set table.replicas",
                    None => "Set table.replicas",
                };
                return Err(Problem { message: format!("{}. {advice}", problem.message), ..problem }.into());
            }
            Err(Failure::Refused(cause)) if target.name.chars().count() > MAX_NAME_CHARS => {
                return Err(Failure::Refused(format!("{cause}. {SHORTEN}")));
            }
            Ok(()) if replicas < USUAL_REPLICAS && !chooses_replicas(options) => {
                tracing::warn!("{}", fewer_replicas(&format!("table {}", target.name), replicas.into()));
                return Ok(());
            }
            created => return created,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_comment_is_read_and_never_taken_for_a_clause() {
        let statement = |comment: &str| {
            format!("CREATE TABLE `t` (\n  `id` int NULL COMMENT \"PARTITION BY\"\n)\nCOMMENT '{comment}'\nBUCKETS 1")
        };
        let created = Created::parse("t", &statement(r#"the \"PARTITION BY\" table"#));
        assert_eq!(created.comment, r#"the "PARTITION BY" table"#);
        assert!(!created.clauses.contains("PARTITION") && created.clauses.ends_with("BUCKETS 1"));
        assert_eq!(Created::parse("t", &statement("OLAP")).comment, "");
    }
}
