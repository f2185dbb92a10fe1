//! The source is the server that we take it for, and its binlog holds every change.
