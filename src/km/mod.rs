//! Knowledge Medium, the app: both ends of its bridge, the MCP tools on top of that, and the syntax of its notes.

pub mod approvals;
pub mod bridge;
pub mod bridge_server;
pub mod journal;
pub mod links;
pub mod markdown;
pub mod mcp;
pub mod outline;
pub mod pages;
pub mod sql_check;
