//! The server half of Sendoff.
