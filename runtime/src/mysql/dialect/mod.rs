//! All that differs between MySQL and MariaDB, and between their versions. No other folder looks at a version.

mod catalog;
mod events;
mod replication;
mod session;
mod settings;
mod version;

pub use self::{catalog::*, events::*, replication::*, session::*, version::*};
