//! What each server's `information_schema` has, and its words for it.

use super::Dialect;

impl Dialect {
    /// Of a row of STATISTICS: a statement may name its index.
    pub fn index_is_visible(self) -> &'static str {
        if self.is_mysql_from([8, 0, 0]) {
            "IS_VISIBLE = 'YES'"
        } else if self.is_mariadb_from([10, 6, 0]) {
            "IGNORED = 'NO'"
        } else {
            "TRUE"
        }
    }

    /// The table that has each collation's ID and CHARACTER_SET_NAME. MariaDB's `uca1400` ones serve several sets.
    pub fn collations_table(self) -> &'static str {
        if self.is_mariadb_from([10, 10, 1]) { "COLLATION_CHARACTER_SET_APPLICABILITY" } else { "COLLATIONS" }
    }
}

/// Older servers have another name for utf8mb3, and an upgrade must not look like a change.
pub fn charset_name(name: String) -> String {
    if name == "utf8" { "utf8mb3".into() } else { name }
}
