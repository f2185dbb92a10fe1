//! What a failed call means, in words that name the fix.

use redis::{ErrorKind, RedisError};
use syncline_crds::report::{Problem, Reason};

/// Whether the server turns the command down for good, which says nothing against the connection.
pub fn is_denied(error: &RedisError) -> bool {
    error.code() == Some("NOPERM") || is_unknown_command(error)
}

fn is_unknown_command(error: &RedisError) -> bool {
    error.detail().is_some_and(|detail| detail.starts_with("unknown command"))
}

/// `server` is such as "Redis at host:6379", and `login` the fields that hold its login. Of a server's own error only
/// the code is quoted, since the text may hold a key.
pub fn explain(server: &str, login: &str, error: &RedisError) -> Problem {
    let text = error.to_string();
    let (reason, message) = match (error.kind(), error.code().unwrap_or_default()) {
        (ErrorKind::AuthenticationFailed, _) | (_, "NOAUTH" | "WRONGPASS") => {
            (Reason::SinkAuthentication, format!("{server} refused the login. Check the sink's {login}"))
        }
        (_, code) if code == "NOPERM" || text.contains("ACL failure") => (
            Reason::SinkAccessDenied,
            format!(
                "the user lacks rights on {server}. Give it +@read +@write +@scripting +@connection +info \
                 +cluster|slots on the sink's keys and on ~syncline:*, and +sentinel|get-master-addr-by-name on a Sentinel"
            ),
        ),
        _ if is_unknown_command(error) => (
            Reason::SinkAccessDenied,
            format!(
                "{server} lacks a command that Syncline needs, such as HELLO or INFO. Use 6.2 or later, with none renamed"
            ),
        ),
        // Before 7.0, a script's error has the code ERR, and the command's in its text.
        (_, code) if code == "OOM" || text.contains("OOM command not allowed") => {
            (Reason::SinkOverloaded, format!("{server} is out of memory. Raise maxmemory, or set a ttl"))
        }
        (ErrorKind::Io, _) if text.contains("certificate") || text.contains("Certificate") => {
            (Reason::SinkTls, format!("TLS to {server} failed: {text}. Check the sink's url and tls"))
        }
        (ErrorKind::Io | ErrorKind::ClusterConnectionNotFound, _) => {
            (Reason::SinkUnreachable, format!("{server} is unreachable: {text}. Check the sink's url and the server"))
        }
        (_, code) => {
            let code = if code.is_empty() { error.category() } else { code };
            (Reason::SinkFailing, format!("{server} answered {code}. Check that it is a healthy primary"))
        }
    };
    Problem::new(reason, message)
}
