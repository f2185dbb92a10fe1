//! ClickHouse in clusters, and with tables that users made.
