//! Loaders and sinks, from MySQL to the store.

mod access;
mod adoption;
mod choosing;
mod conformance;
mod doris;
mod evolution;
mod growth;
mod keys;
mod merging;
mod options;
mod pressure;
mod rebalance;
mod recovery;
mod rig;
mod routed;
mod search;
mod shaping;
mod stores;
mod sweeps;
mod topics;
mod values;
mod verifying;
