//! Against real servers, clients and tools. These are ignored unless they are asked for.

mod clients;
mod http;
pub mod models;
mod outside_tools;
mod probing;
mod servers;
