//! Reads `SHOW GRANTS`.

use syncline_crds::{
    SchemaChanges,
    report::{Problem, Reason},
};

use super::{
    frontend::{Frontend, quote, text},
    query_port::SqlRow,
};
use crate::sink::{Failure, sql::literal};

const CREATE: &str = "CREATE_PRIV";

/// What the user may do in one database.
pub struct Grants {
    row: SqlRow,
    database: String,
    needed: Vec<&'static str>,
}

impl Grants {
    pub async fn read(frontend: &Frontend, policy: SchemaChanges) -> Result<Self, Failure> {
        let row = frontend.sql("SHOW GRANTS").await?.into_iter().next();
        // With no list to go by, nothing is called lacking.
        let row = row.unwrap_or_else(|| [("GlobalPrivs".into(), "Admin_priv".into())].into());
        Ok(Self::new(row, &frontend.database, policy))
    }

    fn new(row: SqlRow, database: &str, policy: SchemaChanges) -> Self {
        let dropping = (policy == SchemaChanges::Mirror).then_some("DROP_PRIV");
        let needed = ["SELECT_PRIV", "LOAD_PRIV", "ALTER_PRIV", CREATE].into_iter().chain(dropping).collect();
        Self { row, database: database.into(), needed }
    }

    /// Each grant that reaches into the database: the table, if it is for just one, and the privileges.
    fn scoped(&self) -> impl Iterator<Item = (Option<&str>, &str)> {
        let entries = ["CatalogPrivs", "DatabasePrivs", "TablePrivs"].map(|column| text(&self.row, column).split(';'));
        let scoped = entries.into_iter().flatten().filter_map(|entry| {
            let (scope, held) = entry.rsplit_once(':')?;
            let mut parts = scope.trim().splitn(3, '.');
            let (catalog, database) = (parts.next()?, parts.next().unwrap_or("*"));
            let database = database.trim_start_matches("default_cluster:");
            let is_ours = catalog == "internal" && (database == "*" || database.eq_ignore_ascii_case(&self.database));
            is_ours.then_some((parts.next().filter(|table| *table != "*"), held))
        });
        scoped.chain([(None, text(&self.row, "GlobalPrivs"))])
    }

    /// One that the user has been given by name, and may load into.
    pub fn loadable_table(&self) -> Option<&str> {
        self.scoped().filter_map(|(table, _)| table).find(|table| self.holds("LOAD_PRIV", Some(table)))
    }

    fn holds(&self, privilege: &str, table: Option<&str>) -> bool {
        let reaches = |granted: &str| table.is_some_and(|table| table.eq_ignore_ascii_case(granted));
        let mut held = self.scoped().filter(|(granted, _)| granted.is_none_or(reaches));
        held.any(|(_, held)| [privilege, "ADMIN_PRIV"].iter().any(|name| held.to_uppercase().contains(name)))
    }

    fn grant(&self, what: &str) -> String {
        format!("the Doris user lacks privileges: GRANT {what} TO {};", text(&self.row, "UserIdentity"))
    }

    fn lacking(&self, table: Option<&str>, creates: bool) -> Option<String> {
        let is_lacking = |privilege: &&str| (creates || *privilege != CREATE) && !self.holds(privilege, table);
        let lacking: Vec<_> = self.needed.iter().copied().filter(is_lacking).collect();
        let scope = format!("{}.{}", quote(&self.database), table.map_or("*".into(), quote));
        (!lacking.is_empty()).then(|| self.grant(&format!("{} ON {scope}", lacking.join(", "))))
    }

    pub fn lacking_on_database(&self) -> Option<Problem> {
        self.lacking(None, true).map(|message| Problem::new(Reason::SinkAccessDenied, message))
    }

    pub fn require_on_table(&self, table: &str, is_missing: bool) -> Result<(), Failure> {
        self.lacking(Some(table), is_missing).map_or(Ok(()), |message| Err(Failure::Refused(message)))
    }

    /// For decoupled mode, where nothing is loaded or read without one. `named` is the one that loads ask for.
    pub fn lacking_compute_group(&self, named: Option<&str>) -> Option<Problem> {
        let columns = ["CloudClusterPrivs", "ComputeGroupPrivs", "ResourcePrivs"];
        let mut groups = columns.iter().flat_map(|column| text(&self.row, column).split(';'));
        let serves = |(group, _): (&str, &str)| named.is_none_or(|named| [named, "%", "*"].contains(&group.trim()));
        let has_one = groups.any(|entry| entry.rsplit_once(':').is_some_and(serves)) || self.holds("USAGE_PRIV", None);
        let message = self.grant(&format!("USAGE_PRIV ON COMPUTE GROUP {}", literal(named.unwrap_or("%"))));
        (!has_one).then(|| Problem::new(Reason::SinkAccessDenied, message))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn grants(column: &str, held: &str) -> Grants {
        let row = SqlRow::from([("UserIdentity".into(), "'u'@'%'".into()), (column.into(), held.into())]);
        Grants::new(row, "olap", SchemaChanges::Follow)
    }

    #[test]
    fn only_privileges_on_this_database_count() {
        let held = "internal.other: Alter_priv; hive.olap: Create_priv; internal.olap: Select_priv,Load_priv";
        let problem = grants("DatabasePrivs", held).lacking_on_database().unwrap();
        assert!(problem.message.ends_with("GRANT ALTER_PRIV, CREATE_PRIV ON `olap`.* TO 'u'@'%';"), "{problem}");
        assert_eq!(grants("GlobalPrivs", "Node_priv,Admin_priv").lacking_on_database(), None);
    }

    #[test]
    fn privileges_on_a_table_serve_that_table() {
        let grants = grants("TablePrivs", "internal.olap.t: Select_priv,Load_priv,Alter_priv");
        assert_eq!((grants.loadable_table(), grants.require_on_table("t", false)), (Some("t"), Ok(())));
        assert!(grants.require_on_table("t", true).is_err() && grants.require_on_table("other", false).is_err());
    }

    #[test]
    fn a_compute_group_that_the_headers_name_must_be_the_granted_one() {
        let grants = grants("ComputeGroupPrivs", "etl: Cluster_usage_priv");
        let lacks = |named| grants.lacking_compute_group(named).is_some();
        assert_eq!([None, Some("etl"), Some("ad_hoc")].map(lacks), [false, false, true]);
    }
}
