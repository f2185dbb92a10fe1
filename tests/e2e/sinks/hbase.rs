//! HBase with large frames, and with tables that users made.
