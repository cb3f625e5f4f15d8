//! The HTTP API, the server that offers it, and the commands as its client.

mod openapi;
mod remote;
mod serve;
mod tokens;
