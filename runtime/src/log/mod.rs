//! Kafka: the data topic's records, the state topic, and the clients that reach them.

mod broker;
pub mod client;
pub mod native;
pub mod record;
pub mod state;
mod token;

pub use broker::{Broker, offsets_of, partition_list};
pub use native::{SettingChanges, TopicInfo};
