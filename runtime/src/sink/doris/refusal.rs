//! What Doris's errors mean. It gives nearly all of them one code, so only their words tell.

use syncline_crds::report::{Problem, Reason};

use crate::sink::Failure;

pub fn mentions(message: &str, phrases: &[&str]) -> bool {
    let message = message.to_lowercase();
    phrases.iter().any(|phrase| message.contains(phrase))
}

pub fn lacks_privilege(message: &str) -> bool {
    const DENIALS: &[&str] =
        &["command denied", "you need (at least one of)", "permission denied", "not granted permission", "to database"];
    mentions(message, DENIALS)
}

/// Names may hold any phrase.
fn without_names(message: &str) -> String {
    message.replace("an't ", "an not ").replace("]'s ", "] ").split(['\'', '[', ']']).step_by(2).collect()
}

/// Whether the error is of the cluster's state, however long that lasts, and not of the statement.
pub fn may_pass(message: &str) -> bool {
    const PASSING: &[&str] = &[
        "backend",
        "replica",
        "timeout",
        "timed out",
        "not normal",
        "doing schema change",
        "on schema change",
        "state is schema_change",
        "connect",
        "memory",
        "master",
        "ready",
        "compute group",
    ];
    mentions(&without_names(message).replace("already", ""), PASSING)
}

/// What an error means that Doris raised before it read any row, and that can therefore be quoted.
pub fn refusal(message: &str) -> Failure {
    const MISSING: &[&str] =
        &["table not found", "database not found", "unknown table", "unknown database", "does not exist"];
    const NO_TABLE: &[&str] = &["column", "tablet", "partition", "group", "cluster", "vault", "resource", "policy"];
    /// A statement that is wrong in itself. All else is tried again.
    const WRONG: &[&str] = &[
        "can not ",
        "cannot ",
        "incorrect ",
        "mismatched input",
        "syntax error",
        "not support",
        "unsupported",
        "should not be used",
        "prohibited",
        "duplicate column",
        "unknown column",
        "unknown properties",
        "default value",
        "sequence column",
        "light_schema_change",
        "exceeds the limit",
        "exceeds limit",
        "format error",
    ];
    // What comes before is a stack of wrappers, with a connection number that would make the problem look new.
    let detail = message.rsplit("detailMessage = ").next().unwrap_or(message).trim();
    let (wording, said) = (without_names(detail), format!("Doris answered: {detail:.400}"));
    if lacks_privilege(detail) {
        Failure::Refused(format!("{said}. `syncline check` prints the GRANT that is needed"))
    } else if mentions(&wording, MISSING) && !mentions(&wording, NO_TABLE) {
        Failure::Missing
    } else if mentions(&wording, WRONG) && !may_pass(detail) {
        Failure::Refused(said)
    } else {
        Problem::new(Reason::SinkFailing, said).into()
    }
}

pub fn login_refused(address: &str, user: &str) -> Problem {
    let message = format!(
        "Doris at {address} refused the login of user {user}. Check the sink's user and password, and that the user \
         may log in from this pod's address"
    );
    Problem::new(Reason::SinkAuthentication, message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_statement_that_is_wrong_in_itself_stops_a_table() {
        let fate = |detail| refusal(&format!("errCode = 2, detailMessage = {detail}"));
        assert_eq!(fate("Table [t] does not exist in database [d]."), Failure::Missing);
        assert_eq!(
            fate("Can not change DATEV2 to INT"),
            Failure::Refused("Doris answered: Can not change DATEV2 to INT".into())
        );
        assert!(matches!(fate("Incorrect column name 'timeout µ'"), Failure::Refused(_)));
        for passing in [
            "Table[t]'s state(SCHEMA_CHANGE) is not NORMAL",
            "Can't do partial update when table is doing schema change.",
            "Cannot find enough backends",
            "Workload Group etl does not exist",
            "new",
        ] {
            assert!(matches!(fate(passing), Failure::Unavailable(_)), "{passing}");
        }
    }
}
