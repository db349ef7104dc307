//! The client half of Sendoff.
