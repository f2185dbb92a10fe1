//! Users, the hosts that they may come from, and their privileges, after `PrivPredicate.java`. The refusals are worded as
//! in `ErrorCode.java`.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    DorisDouble, Refusal,
    catalog::{TableName, refusal},
};

/// Where every client seems to be, so that a user can be tied to a network that is not the frontend's own.
pub const CLIENT_HOST: &str = "10.0.0.7";
pub const COMPUTE_GROUP: &str = "default_compute_group";

/// In the order in which SHOW GRANTS lists them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Privilege {
    Admin,
    Select,
    Load,
    Alter,
    Create,
    Drop,
    Usage,
}

impl Privilege {
    /// Any of these lets a user see a table's definition.
    pub const ON_TABLES: [Self; 5] = [Self::Select, Self::Load, Self::Alter, Self::Create, Self::Drop];
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    Global,
    /// The catalog `internal`.
    Catalog,
    Database(String),
    Table(String, String),
    /// `%` stands for all.
    ComputeGroup(String),
}

#[derive(Clone, PartialEq)]
pub struct Identity {
    pub name: String,
    /// With `%` for any text.
    pub host: String,
}

#[derive(Clone)]
pub struct Account {
    pub identity: Identity,
    pub password: String,
    pub grants: BTreeMap<Scope, BTreeSet<Privilege>>,
}

pub struct Accounts(pub Vec<Account>);

impl Default for Accounts {
    fn default() -> Self {
        let anywhere = |name: &str| Identity { name: name.to_owned(), host: "%".to_owned() };
        let (mut root, mut loader) =
            (Account::new(anywhere("root"), ""), Account::new(anywhere(DorisDouble::USER), DorisDouble::PASSWORD));
        root.grants.insert(Scope::Global, [Privilege::Admin].into());
        loader.grants.insert(Scope::Catalog, Privilege::ON_TABLES.into());
        loader.grants.insert(Scope::ComputeGroup(COMPUTE_GROUP.to_owned()), [Privilege::Usage].into());
        Self(vec![root, loader])
    }
}

impl Accounts {
    /// The account with the most specific host is the one that counts.
    pub fn log_in(&self, name: &str, host: &str, knows: impl Fn(&str) -> bool) -> Result<Account, Refusal> {
        let fitting = self.0.iter().filter(|account| account.identity.name == name);
        let fitting = fitting.filter(|account| matches_pattern(&account.identity.host, host));
        let account = fitting.max_by_key(|account| account.identity.host.len());
        (account.filter(|account| knows(&account.password)).cloned())
            .ok_or_else(|| format!("Access denied for user '{name}@{host}' (using password: YES)"))
    }

    pub fn find(&mut self, identity: &Identity) -> Result<&mut Account, Refusal> {
        let account = self.0.iter_mut().find(|account| account.identity == *identity);
        account.ok_or_else(|| refusal(format_args!("user {identity} does not exist")))
    }
}

fn matches_pattern(pattern: &str, text: &str) -> bool {
    let Some((start, pattern)) = pattern.split_once('%') else { return pattern == text };
    text.strip_prefix(start).is_some_and(|rest| (0..=rest.len()).any(|skip| matches_pattern(pattern, &rest[skip..])))
}

impl std::fmt::Display for Identity {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "'{}'@'{}'", self.name, self.host)
    }
}

impl Account {
    /// Every user may read Doris's own two databases, as the manual's `SHOW-GRANTS` shows.
    pub fn new(identity: Identity, password: &str) -> Self {
        let own =
            ["information_schema", "mysql"].map(|name| (Scope::Database(name.into()), [Privilege::Select].into()));
        Self { identity, password: password.to_owned(), grants: own.into() }
    }

    /// Whether the user has one of the privileges in one of the scopes, or globally.
    pub fn holds(&self, privileges: &[Privilege], scopes: &[Scope]) -> bool {
        let held = scopes.iter().chain([&Scope::Global]).filter_map(|scope| self.grants.get(scope));
        held.flatten().any(|privilege| *privilege == Privilege::Admin || privileges.contains(privilege))
    }

    pub fn holds_on(&self, privileges: &[Privilege], name: &TableName) -> bool {
        let table = Scope::Table(name.database.clone(), name.key.clone());
        self.holds(privileges, &[Scope::Catalog, Scope::Database(name.database.clone()), table])
    }

    pub fn require(&self, privilege: Privilege, name: &TableName) -> Result<(), Refusal> {
        let command = format!("{privilege:?}").to_uppercase();
        match privilege {
            _ if self.holds_on(&[privilege], name) => Ok(()),
            Privilege::Select | Privilege::Alter => Err(self.denied(&command, name)),
            _ => Err(needs(&command)),
        }
    }

    pub fn require_on_database(&self, privilege: Privilege, name: &str) -> Result<(), Refusal> {
        if self.holds(&[privilege], &[Scope::Catalog, Scope::Database(name.to_owned())]) {
            return Ok(());
        }
        Err(refusal(format_args!("Access denied for user '{}' to database '{name}'", self.identity.name)))
    }

    pub fn require_admin(&self) -> Result<(), Refusal> {
        if self.holds(&[], &[]) { Ok(()) } else { Err(needs("Admin_priv")) }
    }

    pub fn denied(&self, command: &str, name: &TableName) -> Refusal {
        let (user, TableName { database, stored, .. }) = (&self.identity.name, name);
        refusal(format_args!(
            "{command} command denied to user '{user}'@'{CLIENT_HOST}' for table '{database}.{stored}'"
        ))
    }

    /// In decoupled mode, whatever runs on backends needs it. `ComputeGroupException.java` has the words.
    pub fn require_compute_group(&self) -> Result<(), Refusal> {
        if self.holds(&[Privilege::Usage], &[COMPUTE_GROUP, "%"].map(|name| Scope::ComputeGroup(name.into()))) {
            return Ok(());
        }
        Err(refusal(
            "the user is not granted permission to the compute group, ComputeGroupException: \
             CURRENT_USER_NO_AUTH_TO_USE_ANY_COMPUTE_GROUP",
        ))
    }
}

fn needs(privilege: &str) -> Refusal {
    refusal(format_args!("Access denied; you need (at least one of) the ({privilege}) privilege(s) for this operation"))
}
