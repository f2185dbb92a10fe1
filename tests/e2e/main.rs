//! End-to-end tests of the `syncline` binary against real servers, a module per topic.

mod casts;
mod crash;
mod ddl;
mod document_changes;
mod documents;
mod doris_double;
mod expressions;
mod flink_sql;
mod harness;
mod hiding;
mod limits;
mod lookups;
mod managed;
mod mistakes;
mod positions;
mod security;
mod servers;
mod shop;
mod sinks;
mod snapshot;
mod source_identity;
mod takeover;
mod topic_claims;
mod topic_defaults;
mod transactions;
mod values;
