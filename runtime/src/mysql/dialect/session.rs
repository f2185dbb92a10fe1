//! The settings of our sessions.

use super::Dialect;

pub const READ_COMMITTED: &str = "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED";
pub const READ_UNCOMMITTED: &str = "SET SESSION TRANSACTION ISOLATION LEVEL READ UNCOMMITTED";

/// Values come as they are stored, in UTC, whatever the server's defaults; and a slow Kafka may hold up our reading.
const COMMON: &str = "SET NAMES utf8mb4, character_set_results = NULL, time_zone = '+00:00', \
    sql_mode = 'ALLOW_INVALID_DATES', autocommit = 1, sql_select_limit = 18446744073709551615, \
    max_sort_length = 16384, sql_auto_is_null = 0, lock_wait_timeout = 20, innodb_lock_wait_timeout = 2, \
    net_write_timeout = 3600";

impl Dialect {
    /// The statement with which every connection starts.
    pub fn session(self) -> String {
        let is_renamed = self.is_mysql_from([5, 7, 20]) || self.is_mariadb_from([11, 1, 1]);
        let own = [
            (is_renamed, "transaction_isolation = 'READ-COMMITTED'"),
            (!is_renamed, "tx_isolation = 'READ-COMMITTED'"),
            (!self.is_mariadb(), "max_execution_time = 0"),
            // MariaDB would turn a long list of keys into a table, whose text is compared by other rules.
            (self.is_mariadb(), "max_statement_time = 0, in_predicate_conversion_threshold = 0"),
            (self.is_mariadb(), "sql_quote_show_create = ON"),
            // A copy must not push the application's results out of that cache.
            (!self.is_mysql_from([8, 0, 3]), "query_cache_type = OFF"),
            (self.is_mysql_from([8, 0, 3]), "information_schema_stats_expiry = 0"),
            (self.is_mysql_from([8, 0, 30]), "show_gipk_in_create_table_and_information_schema = ON"),
        ];
        let own = own.into_iter().filter_map(|(applies, setting)| applies.then_some(setting));
        Vec::from_iter([COMMON].into_iter().chain(own)).join(", ")
    }

    /// Whether a `SET_VAR` hint can give one statement its own time zone and modes. Others ignore such a hint.
    pub fn obeys_setting_hints(self) -> bool {
        self.is_mysql_from([8, 0, 17])
    }

    /// To MySQL, `/*M! … */` is a plain comment.
    pub fn runs_mariadb_comments(self) -> bool {
        self.is_mariadb()
    }
}
