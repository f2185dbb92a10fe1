//! The shop example, under a seeded workload.
