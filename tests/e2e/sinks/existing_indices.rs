//! Indices whose mappings users made.
