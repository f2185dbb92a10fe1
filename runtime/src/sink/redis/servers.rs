//! What the primaries say of themselves in `INFO`: whether they may have lost writes, and whether they evict keys.

use redis::{InfoDict, Value, cmd};
use syncline_crds::report::{Problem, Reason};

use super::{connection::Connection, dialer::Address};
use crate::sink::Failure;

pub struct Server(InfoDict);

impl Server {
    fn text(&self, name: &str) -> String {
        self.0.get(name).unwrap_or_default()
    }

    /// Redis persists and replicates in the background, so only an unbroken time as the primary keeps every write.
    ///
    /// A restart changes the run id. A promotion changes the replication id, and keeps the former one as the second. A
    /// first replica changes it too, but loses nothing and leaves no second.
    pub fn incarnation(&self) -> Option<String> {
        let was_promoted = self.text("master_replid2").bytes().any(|digit| digit != b'0');
        let promotion = if was_promoted { format!("/{}", self.text("master_replid")) } else { String::new() };
        self.0.get::<String>("run_id").map(|run| run + &promotion)
    }

    /// `None` if it has no limit, or refuses writes at it.
    pub fn eviction_policy(&self) -> Option<String> {
        let has_limit = self.0.get::<u64>("maxmemory").is_some_and(|bytes| bytes > 0);
        self.0.get("maxmemory_policy").filter(|policy: &String| has_limit && policy != "noeviction")
    }

    /// Whether it has dropped keys under a policy that spares none, not even those that never expire.
    pub fn has_evicted_any_kind(&self) -> bool {
        self.eviction_policy().is_some_and(|policy| policy.starts_with("allkeys"))
            && self.0.get::<u64>("evicted_keys").is_some_and(|keys| keys > 0)
    }
}

/// Fails if one has become a replica.
pub async fn primaries(connection: &Connection) -> Result<Vec<Server>, Failure> {
    let answers = match connection.query_promptly(&cmd("INFO")).await? {
        Value::Map(by_node) => {
            let (nodes, answers): (Vec<_>, _) = by_node.into_iter().unzip();
            let address = |node| Address::parse(&redis::from_redis_value::<String>(node).ok()?);
            *connection.dialer.cluster_nodes.lock() = nodes.into_iter().filter_map(address).collect();
            answers
        }
        answer => vec![answer],
    };
    let servers = answers.into_iter().map(|answer| redis::from_redis_value(answer).map(Server));
    match servers.collect::<Result<Vec<_>, _>>() {
        Ok(servers) if servers.iter().all(|server| server.text("role") != "slave") => Ok(servers),
        Ok(_) => {
            connection.depose().await;
            let message = "the Redis server is a replica. Give the sink's url the primary, or its Sentinels";
            Err(Problem::new(Reason::SinkFailing, message).into())
        }
        Err(_) => Err(Problem::new(Reason::SinkFailing, "a Redis server did not answer INFO. See its log").into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn server(lines: &str) -> Server {
        Server(InfoDict::new(&lines.replace(' ', "\r\n")))
    }

    #[test]
    fn a_restart_and_a_promotion_each_end_an_incarnation_and_a_first_replica_does_not() {
        let of = |run: &str, first: &str, second: &str| {
            server(&format!("run_id:{run} master_replid:{first} master_replid2:{second}")).incarnation()
        };
        assert_eq!(of("a", "1", "000"), of("a", "2", "000"));
        assert_ne!(of("a", "1", "000"), of("b", "1", "000"));
        assert_ne!(of("a", "1", "000"), of("a", "2", "1"));
        assert_ne!(of("a", "2", "1"), of("a", "4", "3"));
        assert_eq!(server("role:master").incarnation(), None);
    }

    #[test]
    fn only_a_server_that_has_evicted_under_an_allkeys_policy_can_have_lost_a_marker() {
        let evicts = |limit: u32, policy: &str, keys: u32| {
            server(&format!("maxmemory:{limit} maxmemory_policy:{policy} evicted_keys:{keys}")).has_evicted_any_kind()
        };
        assert!(evicts(9, "allkeys-lfu", 1));
        assert!(!evicts(9, "allkeys-lru", 0) && !evicts(9, "volatile-lru", 1) && !evicts(0, "allkeys-lru", 1));
    }
}
