//! A deterministic simulation: the real readers and loaders, over fakes of MySQL, Kafka and the sinks.
//!
//! One thread runs all of it under a virtual clock, and one seed decides every delay and fault. docs/testing.md says
//! how to run it, and how to follow a seed that fails.

mod answers;
mod broker;
mod checker;
mod consumer;
mod database;
mod documents;
mod group;
mod kafka;
mod keyless;
mod network;
mod plan;
mod run;
mod scenarios;
mod scheduler;
mod source;
mod store;
mod storm;
mod tests;
mod world;
