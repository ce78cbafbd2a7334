//! The engine under simulated faults, and every reader of users' input under fuzzing. Both call Muster as a library,
//! and they are one binary because the fuzzers start from the simulation's manifests.
#![cfg(test)]

mod faults;
mod fuzz;
