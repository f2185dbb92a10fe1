//! Which pipeline a pair of topics belongs to.
