//! Room is held only for what can still run.
