//! Who runs a MySQL server, which decides how its settings are changed and how long it keeps its binlog.

use std::collections::HashMap;

use super::dialect::Dialect;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Provider {
    Own,
    Rds,
    Aurora,
    Alibaba,
}

impl Provider {
    pub fn detect(settings: &HashMap<String, String>, address: &str) -> Self {
        if settings.contains_key("aurora_version") {
            Self::Aurora
        } else if settings.get("basedir").is_some_and(|dir| dir.contains("/rdsdbbin/")) {
            Self::Rds
        } else if settings.contains_key("rds_release_date") || address.contains(".rds.aliyuncs.com:") {
            Self::Alibaba
        } else {
            Self::Own
        }
    }

    pub fn fix(self, dialect: Dialect, name: &str, value: &str) -> String {
        let (is_about_replicas, name) = (name == "log_replica_updates", dialect.setting_name(name));
        match (self, name) {
            (Self::Own, "log_bin") => dialect.binlog_fix().into(),
            (Self::Own, _) if is_about_replicas => format!("set {name}={value} in its configuration, and restart it"),
            (Self::Own, _) => dialect.set_for_good(name, &format!("'{value}'")),
            (Self::Rds, "log_bin") => "set its backup retention period to 1 day or more, which turns the binlog on".into(),
            (Self::Rds, _) => format!("set {name} to {value} in its DB parameter group, and reboot it"),
            (Self::Aurora, "log_bin") => {
                "use the cluster's writer endpoint, set binlog_format to ROW in its DB cluster parameter group, and reboot"
                    .into()
            }
            (Self::Aurora, _) => format!("set {name} to {value} in its DB cluster parameter group, and reboot the writer"),
            (Self::Alibaba, _) if is_about_replicas || name == "log_bin" => "use the primary instance's endpoint".into(),
            (Self::Alibaba, _) => format!("set {name} to {value} on the instance's Parameters page"),
        }
    }

    /// Where to learn the binlog's retention, when the server did not give it.
    pub fn retention_help(self, grant: &str) -> String {
        match self {
            Self::Own => "see its binlog_expire_logs_seconds and binlog_space_limit".into(),
            Self::Rds | Self::Aurora => grant.into(),
            Self::Alibaba => "see the local log retention on the instance's Backup and Restoration page".into(),
        }
    }

    /// How to keep a week of binlog.
    pub fn retention_fix(self, dialect: Dialect, uses_days: bool) -> String {
        match self {
            Self::Own => dialect.retention_fix(uses_days),
            Self::Rds | Self::Aurora => "CALL mysql.rds_set_configuration('binlog retention hours', 168);".into(),
            Self::Alibaba => "raise the local log retention on the instance's Backup and Restoration page".into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_provider_is_told_its_own_fix() {
        let cases = [
            (("aurora_version", "3.08.0"), "DB cluster parameter group"),
            (("basedir", "/rdsdbbin/mysql-8.0.39.R1/"), "its DB parameter group"),
            (("rds_release_date", "20240930"), "Parameters page"),
            (("basedir", "/usr/"), "SET PERSIST binlog_format = 'ROW';"),
        ];
        for ((name, value), expected) in cases {
            let fix = Provider::detect(&[(name.into(), value.into())].into(), "db:3306").fix(
                Dialect::of("8.4.2"),
                "binlog_format",
                "ROW",
            );
            assert!(fix.contains(expected), "{fix}");
        }
    }
}
