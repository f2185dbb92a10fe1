//! The brokers, and the pipeline's topics where they exist.

use super::Findings;
use crate::{config::Config, reader::topics};

pub(super) fn check_kafka(config: &Config) -> Findings {
    Findings { problems: topics::check(config).err().into_iter().collect(), notes: Vec::new() }
}
