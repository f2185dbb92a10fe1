//! The reader by itself: on awkward workloads, stage by stage, and at rest.

pub mod idle;
pub mod servers;
pub mod shapes;
pub mod stages;
pub mod transforms;
