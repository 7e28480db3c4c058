//! Any program as an agent.

mod config;
mod stream;
#[cfg(test)]
mod tests;

pub use self::config::Exec;
use super::agent::{Agent, Cli};
use super::command::{CommandLine, Launch};
use super::lines::Lines;
use super::reader::Reader;

impl Agent for Exec {
    const CLI: Option<Cli> = None;

    fn command(&self, line: &mut CommandLine, _: &Launch) {
        line.args.clone_from(&self.args);
    }

    fn reader(_: Lines) -> Box<dyn Reader> {
        Box::new(stream::Stream::default())
    }

    fn recognizes(_: &str) -> bool {
        true
    }
}
