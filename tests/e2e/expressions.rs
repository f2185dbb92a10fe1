//! Filters and computed columns against MySQL's own arithmetic.
