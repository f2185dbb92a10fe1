//! `syncline check --write`.
