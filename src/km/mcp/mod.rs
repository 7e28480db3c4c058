//! The `km` MCP server: the graph tools, their write guard, the tools that ask the owner, `schedule`, and the
//! channel listener.

mod access;
mod approval;
mod call;
mod definition;
mod guard;
mod listener;
mod parts;
mod permission;
mod schedule;
mod server;
mod tools;

pub use access::GraphAccess;
pub use approval::Approvals;
pub use guard::{Guard, link_detector};
pub use listener::Listener;
pub use permission::Permissions;
pub use schedule::{ReminderRequest, Reminders};
pub use server::{Offer, serve_stdio};
pub use tools::Tools;

/// The pages that no write may link to. Setting the variable, even to `[]`, turns the guard on.
pub const BLOCKED_PAGES_VARIABLE: &str = "KM_MCP_BLOCKED_WIKILINKS";
/// Makes this an ambient session's server, which listens for tasks, and may close them.
pub const CHANNEL_PORT_VARIABLE: &str = "KM_AGENT_DISPATCH_CHANNEL_PORT";
