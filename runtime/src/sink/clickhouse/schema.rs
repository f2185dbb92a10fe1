//! Creates and alters targets' tables.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;
use syncline_crds::OutOfRangeDates;

use super::{
    client::quote,
    composite::{companion, composite_type},
    replicas::Replicas,
    table::{Features, REMOVED, SystemColumn, Table},
    types::scalar_type,
    years,
};
use crate::{
    model::{Column, ColumnEdit, ColumnKind},
    record::json,
    sink::{
        Dates, Failure, LOWEST_OWN_VERSION, Progress, Target, TargetChange, TargetStatus, Targets, VERSION,
        sql::literal,
    },
    state::TargetInfo,
};

pub struct Tables {
    pub replicas: Arc<Replicas>,
    pub dates: Option<OutOfRangeDates>,
}

pub async fn features(replicas: &Replicas) -> Result<Features, Failure> {
    let client = &replicas.client;
    let features = client.rows(format!("SELECT {}", Features::columns())).await?.pop();
    features.ok_or_else(|| client.http.unexpected(reqwest::StatusCode::OK).into())
}

impl Tables {
    async fn describe(&self, target: &Target) -> Result<Option<Table>, Failure> {
        let client = &self.replicas.client;
        let (database, name) = (literal(&client.database), literal(&target.name));
        let columns = format!("engine_full, sorting_key, {}", Features::columns());
        let query = format!("SELECT {columns} FROM system.tables WHERE database = {database} AND name = {name}");
        let table: Option<Table> = client.rows(query).await?.pop();
        self.replicas.note(&target.name, table.as_ref().map(|table| table.engine_full.as_str())).await;
        let Some(mut table) = table else { return Ok(None) };
        let columns = SystemColumn::COLUMNS;
        let query = format!("SELECT {columns} FROM system.columns WHERE database = {database} AND table = {name}");
        table.columns = client.rows(query).await?;
        // Behind a balancer, the second answer may be that of a server which has yet to create it.
        Ok(Some(table).filter(|table| !table.columns.is_empty()))
    }

    /// Unless the manifest says, a table that has had NULL for the dates that the server lacks goes on so.
    async fn wanted_dates(&self, target: &Target, table: &Table) -> Result<OutOfRangeDates, Failure> {
        if !table.features.calendar.affects(target) {
            return Ok(table.dates());
        }
        if let Some(way) = self.dates.or(table.recorded_dates()) {
            return Ok(way);
        }
        let keeps_nulls = table.dates() == OutOfRangeDates::SetNull
            && (target.info.has_few_years || self.has_null_dates(target, table).await?);
        Ok(if keeps_nulls { OutOfRangeDates::SetNull } else { OutOfRangeDates::Nearest })
    }

    async fn has_null_dates(&self, target: &Target, table: &Table) -> Result<bool, Failure> {
        let columns = target.epoch.schema.columns.iter();
        let dates = columns.filter(|column| column.kind.is_date() && table.column(&column.name).is_some());
        let nulls: String = dates.map(|column| format!(" OR {} IS NULL", quote(&column.name))).collect();
        let client = &self.replicas.client;
        let query = format!(
            "SELECT 1 FROM {} WHERE {VERSION} >= {LOWEST_OWN_VERSION} AND {REMOVED} = 0 AND (0{nulls}) LIMIT 1",
            client.qualified(&target.name)
        );
        Ok(!client.rows::<Value>(query).await?.is_empty())
    }

    async fn changes(&self, target: &Target, table: &Table) -> Result<Vec<String>, Failure> {
        let mut changes = table.changes(target)?;
        if let Some(cause) = self.replicas.objection(&target.name, &table.engine_full).await? {
            return Err(Failure::Refused(cause));
        }
        let dates = self.wanted_dates(target, table).await?;
        if dates != table.dates() {
            changes.insert(0, format!("COMMENT COLUMN {VERSION} {}", literal(&years::comment(dates))));
        }
        Ok(changes)
    }

    async fn prepare(&self, target: &Target) -> Result<Progress, Failure> {
        let Some(table) = self.describe(target).await? else {
            self.create(target).await?;
            // A cluster's statement may still be on its way, and what it made may be unfit.
            return match self.describe(target).await? {
                Some(table) => self.extend(target, &table).await,
                None => Ok(Progress::Pending),
            };
        };
        self.extend(target, &table).await
    }

    async fn extend(&self, target: &Target, table: &Table) -> Result<Progress, Failure> {
        for clauses in self.changes(target, table).await? {
            self.replicas.alter(&target.name, &clauses).await?;
        }
        Ok(Progress::Done)
    }

    async fn create(&self, target: &Target) -> Result<(), Failure> {
        let (replicas, features) = (&self.replicas, features(&self.replicas).await?);
        let (table, (columns, key)) = (replicas.client.qualified(&target.name), features.definition(target));
        // A routed table's next target must be like its others.
        let usual = if target.info.has_few_years { OutOfRangeDates::SetNull } else { OutOfRangeDates::Nearest };
        let comment = features.calendar.is_short().then(|| years::comment(self.dates.unwrap_or(usual)));
        let comment = comment.map(|comment| format!(" COMMENT {}", literal(&comment))).unwrap_or_default();
        let (on_cluster, engine) = replicas.new_engine().await?;
        let database = quote(&replicas.client.database);
        replicas.define(format!("CREATE DATABASE IF NOT EXISTS {database}{on_cluster}")).await?;
        replicas
            .define(format!(
                "CREATE TABLE IF NOT EXISTS {table}{on_cluster} ({columns}, {VERSION} UInt64{comment}, {REMOVED} UInt8) \
                 ENGINE = {engine}{VERSION}, {REMOVED}) ORDER BY ({key})"
            ))
            .await
    }

    async fn edit(&self, target: &Target, edits: &[ColumnEdit]) -> Result<Progress, Failure> {
        let table = self.describe(target).await?.ok_or(Failure::Missing)?;
        let info = table.features.calendar.info(target, self.wanted_dates(target, &table).await?);
        let target = Target { info, ..target.clone() };
        let clauses: Option<Vec<_>> = edits.iter().map(|edit| edit_clauses(&target, &table, edit)).collect();
        let Some(clauses) = clauses else { return Ok(Progress::NeedsCopy) };
        self.replicas.alter(&target.name, &clauses.join(", ")).await.map(|()| Progress::Done)
    }
}

/// `None` if the edit takes a copy.
fn edit_clauses(target: &Target, table: &Table, edit: &ColumnEdit) -> Option<String> {
    match edit {
        // A part that lacks a column shows its default, so that must stay. A NULL that is written is not replaced by it.
        ColumnEdit::Add { column, value } => {
            let column = &target.epoch.schema.columns[target.epoch.schema.position(column)?];
            let is_plain = table.column(&column.name).is_none() && composite_type(column, true).is_none();
            let (name, data_type) = (quote(&column.name), scalar_type(&column.kind, false));
            let default = default_of(target, column, value.as_bytes()).filter(|_| is_plain)?;
            Some(format!("ADD COLUMN {name} Nullable({data_type}) DEFAULT {default}"))
        }
        ColumnEdit::Rename { from, to } => {
            table.column(from).filter(|column| column.is_in_sorting_key == 0)?;
            let companions = Some((companion(from), companion(to))).filter(|(from, _)| table.column(from).is_some());
            let rename = |(from, to): (String, String)| {
                table.column(&to).is_none().then(|| format!("RENAME COLUMN {} TO {}", quote(&from), quote(&to)))
            };
            let renames = [(from.clone(), to.clone())].into_iter().chain(companions).map(rename);
            Some(renames.collect::<Option<Vec<_>>>()?.join(", "))
        }
    }
}

fn default_of(target: &Target, column: &Column, value: &[u8]) -> Option<String> {
    let mut date = Vec::new();
    let dates = Dates::in_zone(jiff::tz::TimeZone::UTC).of(target);
    let text =
        json::text(if column.kind.is_date() { dates.write(value, &mut date).then_some(&date[..])? } else { value })?;
    // A float that is cast from text is not always the nearest one.
    Some(match column.kind {
        ColumnKind::Float => format!("toFloat32({:e})", f64::from(text.parse::<f32>().ok()?)),
        ColumnKind::Double => format!("{:e}", text.parse::<f64>().ok()?),
        ColumnKind::Boolean => text.parse::<bool>().ok()?.to_string(),
        _ => literal(&text),
    })
}

#[async_trait]
impl Targets for Tables {
    async fn inspect(&self, target: &Target) -> Result<TargetStatus, Failure> {
        let Some(table) = self.describe(target).await? else { return Ok(TargetStatus::Missing) };
        Ok(if self.changes(target, &table).await?.is_empty() { TargetStatus::Ready } else { TargetStatus::Behind })
    }

    async fn apply(&self, target: &Target, change: TargetChange<'_>) -> Result<Progress, Failure> {
        match change {
            TargetChange::Prepare => return self.prepare(target).await,
            TargetChange::EditColumns(edits) => return self.edit(target, edits).await,
            TargetChange::DropColumns(columns) => {
                let table = self.describe(target).await?.ok_or(Failure::Missing)?;
                let names = columns.iter().flat_map(|name| [(*name).to_owned(), companion(name)]);
                let names = names.filter(|name| table.column(name).is_some());
                let drops: Vec<_> = names.map(|name| format!("DROP COLUMN IF EXISTS {}", quote(&name))).collect();
                if !drops.is_empty() {
                    self.replicas.alter(&target.name, &drops.join(", ")).await?;
                }
            }
            TargetChange::Drop => self.replicas.drop_table(&target.name).await?,
            _ => {}
        }
        Ok(Progress::Done)
    }

    async fn list(&self, prefix: &str) -> Result<Vec<String>, Failure> {
        let client = &self.replicas.client;
        let (database, prefix) = (literal(&client.database), literal(prefix));
        let query = format!(
            "SELECT name FROM system.tables WHERE database = {database} AND startsWith(lowerUTF8(name), {prefix})"
        );
        let tables = client.rows::<Value>(query).await?;
        Ok(tables.iter().filter_map(|table| table["name"].as_str()).map(Into::into).collect())
    }

    async fn has_database(&self) -> Result<bool, Failure> {
        Ok(self.replicas.database_engine().await?.is_some())
    }

    async fn drop_database(&self) -> Result<(), Failure> {
        self.replicas.drop_database().await
    }

    async fn info(&self, target: &Target) -> Result<TargetInfo, Failure> {
        Ok(self.describe(target).await?.ok_or(Failure::Missing)?.info(target))
    }

    async fn review(&self, target: &Target) -> Result<Vec<String>, Failure> {
        let Some(table) = self.describe(target).await? else { return Ok(Vec::new()) };
        let changes = self.changes(target, &table).await?;
        let mut notes: Vec<_> = changes.iter().map(|change| format!("Syncline will {change}")).collect();
        if self.dates.is_none() && table.info(target).has_few_years && table.recorded_dates().is_none() {
            notes.push(
                "if an earlier release made it, a date outside the years 1900 to 2299 stays NULL in it. Set \
                 outOfRangeDates: Nearest to have it copied again with the nearest dates"
                    .into(),
            );
        }
        Ok(notes)
    }
}
