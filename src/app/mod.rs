//! The program: its commands, the controller process and the dashboard. All of Muster's I/O is here.

mod api_error;
pub mod cli;
pub mod client;
mod controller;
pub mod draft;
pub mod import;
mod install;
pub mod manifest;
pub mod options;
mod report;
pub mod simulate;
mod web;
