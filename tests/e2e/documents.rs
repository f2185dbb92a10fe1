//! Rows with their children.
