//! Which tables a manifest captures, what it hides of each, and which target each one goes to.

mod census;
pub mod children;
pub mod derived;
mod grants;
pub mod hiding;
mod keyless;
pub mod merges;
mod naming;
mod rules;
#[cfg(test)]
mod tests;

pub use self::{
    census::Census,
    hiding::{Fitted, ShapingError},
    merges::UnlikeMerge,
    rules::*,
};
