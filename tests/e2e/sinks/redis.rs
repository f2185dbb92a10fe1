//! Redis under a memory limit, and through failovers.
