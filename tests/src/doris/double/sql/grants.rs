//! CREATE USER, GRANT, REVOKE and SHOW GRANTS.

use super::{
    super::{
        DorisRelease, Refusal,
        accounts::{Account, Identity, Privilege, Scope},
        catalog::{Catalog, TableName, refusal},
    },
    Answer,
    tokens::Tokens,
};

pub fn create_user(catalog: &mut Catalog, account: &Account, tokens: &mut Tokens) -> Result<(), Refusal> {
    let identity = identity(tokens)?;
    let password = if tokens.take("IDENTIFIED BY") { tokens.literal()? } else { String::new() };
    tokens.end().and_then(|()| account.require_admin())?;
    if catalog.accounts.find(&identity).is_ok() {
        return Err(refusal(format_args!("User {identity} already exist")));
    }
    catalog.accounts.0.push(Account::new(identity, &password));
    Ok(())
}

pub fn grant(catalog: &mut Catalog, account: &Account, tokens: &mut Tokens) -> Result<(), Refusal> {
    let (privileges, scope, identity) = terms(catalog, account, tokens, "TO")?;
    catalog.accounts.find(&identity)?.grants.entry(scope).or_default().extend(privileges);
    Ok(())
}

pub fn revoke(catalog: &mut Catalog, account: &Account, tokens: &mut Tokens) -> Result<(), Refusal> {
    let (privileges, scope, identity) = terms(catalog, account, tokens, "FROM")?;
    let held = catalog.accounts.find(&identity)?.grants.get_mut(&scope);
    let held = held.ok_or_else(|| refusal(format_args!("There is no such grant defined for user {identity}")))?;
    held.retain(|privilege| !privileges.contains(privilege));
    Ok(())
}

fn terms(
    catalog: &Catalog,
    account: &Account,
    tokens: &mut Tokens,
    preposition: &str,
) -> Result<(Vec<Privilege>, Scope, Identity), Refusal> {
    let privileges = tokens.list(|tokens| {
        let mut all = Privilege::ON_TABLES.into_iter().chain([Privilege::Admin, Privilege::Usage]);
        all.find(|privilege| tokens.take(&name(privilege))).ok_or_else(|| tokens.unexpected("a privilege"))
    })?;
    tokens.expect("ON")?;
    let scope = scope(catalog, tokens)?;
    let identity = tokens.expect(preposition).and_then(|()| identity(tokens))?;
    tokens.end().and_then(|()| account.require_admin())?;
    let fits = |privilege: &Privilege| match privilege {
        Privilege::Admin => scope == Scope::Global,
        other => (*other == Privilege::Usage) == matches!(scope, Scope::ComputeGroup(_)),
    };
    match privileges.iter().find(|privilege| !fits(privilege)) {
        Some(privilege) => Err(refusal(format_args!("{} can not be granted on that", name(privilege)))),
        None => Ok((privileges, scope, identity)),
    }
}

fn scope(catalog: &Catalog, tokens: &mut Tokens) -> Result<Scope, Refusal> {
    if catalog.settings.decoupled && tokens.take("COMPUTE GROUP") {
        return Ok(Scope::ComputeGroup(tokens.name_or_literal()?));
    } else if tokens.take("* . * . *") {
        return Ok(Scope::Global);
    }
    tokens.take("internal .");
    if tokens.take("* . *") {
        return Ok(Scope::Catalog);
    }
    let database = tokens.name()?;
    tokens.expect(".")?;
    if tokens.take("*") {
        return Ok(Scope::Database(database));
    }
    let table = TableName::new(&database, &tokens.name()?, catalog.settings.lower_case_table_names);
    Ok(Scope::Table(database, table.key))
}

fn identity(tokens: &mut Tokens) -> Result<Identity, Refusal> {
    let name = tokens.name_or_literal()?;
    Ok(Identity { name, host: if tokens.take("@") { tokens.literal()? } else { "%".to_owned() } })
}

fn name(privilege: &Privilege) -> String {
    format!("{privilege:?}_priv")
}

/// The columns are those of `AuthProcDir.java`, and the lists are as in the manual's `SHOW-GRANTS`.
pub fn show(release: DorisRelease, account: &Account) -> Answer {
    let mut names = vec!["UserIdentity", "GlobalPrivs", "CatalogPrivs", "DatabasePrivs", "TablePrivs", "ColPrivs"];
    names.extend(
        release.has_compute_groups().then_some(["CloudClusterPrivs", "ComputeGroupPrivs"]).into_iter().flatten(),
    );
    let entry = |column: &str, scope: &Scope| match (column, scope) {
        ("GlobalPrivs", Scope::Global) => Some(String::new()),
        ("CatalogPrivs", Scope::Catalog) => Some("internal: ".to_owned()),
        ("DatabasePrivs", Scope::Database(database)) => Some(format!("internal.{database}: ")),
        ("TablePrivs", Scope::Table(database, table)) => Some(format!("internal.{database}.{table}: ")),
        ("CloudClusterPrivs" | "ComputeGroupPrivs", Scope::ComputeGroup(group)) => Some(format!("{group}: ")),
        _ => None,
    };
    let listed = |column: &&str| {
        let entries = account.grants.iter().filter(|(_, held)| !held.is_empty()).filter_map(|(scope, held)| {
            let held: Vec<_> = held.iter().map(|privilege| name(privilege).replace("Usage", "Cluster_usage")).collect();
            Some(entry(column, scope)? + &held.join(","))
        });
        entries.reduce(|list, entry| format!("{list}; {entry}"))
    };
    let row = [Some(account.identity.to_string())].into_iter().chain(names[1..].iter().map(listed)).collect();
    Answer::of_text(&names, [row])
}
