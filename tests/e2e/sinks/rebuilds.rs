//! An index that is rebuilt under a new revision.
