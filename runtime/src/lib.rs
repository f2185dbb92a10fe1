//! The parts of a pipeline that move rows: MySQL into Kafka, and Kafka into each sink.

pub mod cli;
pub mod config;
mod json;
pub mod loader;
pub mod log;
pub mod reader;
pub mod schema;
pub mod sink;
pub mod source;
pub mod sources;
mod survey;
pub mod telemetry;
pub mod transform;
mod value;
pub mod verify;
