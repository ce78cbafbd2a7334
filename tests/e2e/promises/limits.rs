//! Running pods never pass a queue's `max`.
