//! The SQL that the double understands.

mod alter;
mod column;
mod create;
mod grants;
mod properties;
mod query;
mod show;
mod tokens;
mod variables;

pub use alter::finish_due_rewrites;

use self::tokens::Tokens;
use super::{
    Refusal, State,
    accounts::{Account, Identity, Privilege},
    catalog::{Catalog, JobState, Wording, refusal},
    not_modelled,
    value::Type,
};

#[derive(Clone)]
pub struct Session {
    pub frontend: usize,
    pub identity: Identity,
    /// Empty if the client has named none.
    pub database: String,
    /// A test's own statements see floats as they are stored.
    pub is_a_test: bool,
}

impl Session {
    pub fn open(state: &State, frontend: usize, identity: Identity, database: &str) -> Result<Self, Refusal> {
        if !["", "information_schema"].contains(&database) {
            state.catalog().databases.tables(database, Wording::Definition)?;
        }
        Ok(Self { frontend, identity, database: database.to_owned(), is_a_test: false })
    }
}

pub enum Answer {
    Done,
    Rows { fields: Vec<Field>, rows: Vec<Vec<Option<String>>> },
}

pub struct Field {
    pub name: String,
    pub data_type: Type,
}

impl Answer {
    fn of_text(names: &[&str], rows: impl IntoIterator<Item = Vec<Option<String>>>) -> Self {
        let fields = names.iter().map(|name| Field { name: (*name).to_owned(), data_type: Type::String }).collect();
        Self::Rows { fields, rows: rows.into_iter().collect() }
    }
}

/// A follower reads its own copy of the metadata. It passes every change to the master, and then catches up.
pub fn execute(
    catalog: &mut Catalog,
    session: &Session,
    follower: Option<usize>,
    statement: &str,
) -> Result<Answer, Refusal> {
    finish_due_rewrites(catalog);
    let (settings, account) = (catalog.settings.clone(), catalog.accounts.find(&session.identity)?.clone());
    let tokens = &mut Tokens::new(statement, &session.database, settings.lower_case_table_names)?;
    if tokens.take("SET") {
        return variables::set(tokens);
    } else if tokens.take("SELECT") {
        if !tokens.has_keyword("FROM") {
            return variables::select(&settings, tokens);
        }
        if settings.decoupled {
            account.require_compute_group()?;
        }
        let rounds_floats = settings.release.rounds_printed_floats() && !session.is_a_test;
        return query::select(catalog.seen_by(follower), &account, tokens, rounds_floats);
    } else if tokens.take("SHOW GRANTS") {
        return tokens.end().map(|()| grants::show(settings.release, &account));
    } else if tokens.take("SHOW ALTER TABLE COLUMN") {
        return show::schema_changes(catalog, tokens);
    } else if tokens.take("SHOW") {
        return show::metadata(catalog.seen_by(follower), &account, tokens);
    } else if tokens.take("DESC") {
        return show::describe(catalog.seen_by(follower), &account, tokens);
    }
    if !tokens.take("SYNC") {
        change(catalog, &account, tokens)?;
    }
    follower.into_iter().for_each(|follower| catalog.catch_up(follower));
    tokens.end().map(|()| Answer::Done)
}

fn change(catalog: &mut Catalog, account: &Account, tokens: &mut Tokens) -> Result<(), Refusal> {
    type Change = fn(&mut Catalog, &Account, &mut Tokens) -> Result<(), Refusal>;
    const CHANGES: [(&str, Change); 10] = [
        ("DELETE FROM", query::delete),
        ("CREATE DATABASE", create::database),
        ("CREATE TABLE", create::table),
        ("CREATE MATERIALIZED VIEW", create::view),
        ("CREATE USER", grants::create_user),
        ("GRANT", grants::grant),
        ("REVOKE", grants::revoke),
        ("ALTER TABLE", alter::table),
        ("DROP TABLE", drop_table),
        ("DROP DATABASE", drop_database),
    ];
    if catalog.settings.release.is_starrocks {
        return Err(not_modelled("the statements of StarRocks"));
    }
    match CHANGES.iter().find(|(start, _)| tokens.take(start)) {
        Some((_, change)) => change(catalog, account, tokens),
        None => Err(tokens.unexpected("a statement")),
    }
}

fn drop_table(catalog: &mut Catalog, account: &Account, tokens: &mut Tokens) -> Result<(), Refusal> {
    let (if_exists, name, is_forced) = (tokens.take("IF EXISTS"), tokens.table_name()?, tokens.take("FORCE"));
    tokens.end()?;
    account.require(Privilege::Drop, &name)?;
    // `InternalCatalog.java`.
    if catalog.schema_changes.is_rewriting(&name) && !is_forced {
        return Err(refusal(format_args!("The table [{}]'s state is SCHEMA_CHANGE, cannot be dropped.", name.stored)));
    }
    for job in catalog.schema_changes.jobs.iter_mut().filter(|job| job.is_rewriting(&name)) {
        job.state = JobState::Cancelled("table is dropped".into());
    }
    match catalog.databases.tables_mut(&name.database)?.remove(&name.key) {
        None if !if_exists => Err(refusal(format_args!("Unknown table '{}' in {}", name.stored, name.database))),
        _ => Ok(()),
    }
}

fn drop_database(catalog: &mut Catalog, account: &Account, tokens: &mut Tokens) -> Result<(), Refusal> {
    let (if_exists, name) = (tokens.take("IF EXISTS"), tokens.name()?);
    tokens.take("FORCE");
    tokens.end()?;
    account.require_on_database(Privilege::Drop, &name)?;
    match catalog.databases.0.remove(&name) {
        None if !if_exists => Err(refusal(format_args!("Can't drop database '{name}'; database doesn't exist"))),
        _ => Ok(()),
    }
}
