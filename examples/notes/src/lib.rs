//! An offline notes app and its server.
