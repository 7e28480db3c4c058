//! A running dashboard, asked as its page would.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::Value;

use super::{Process, World, wait_for};

pub struct Dashboard {
    pub process: Process,
    pub host: String,
    pub secret: String,
}

impl Dashboard {
    pub fn start(world: &World, args: &[&str]) -> Self {
        let process = world.spawn(world.command(&["dashboard"]).args(args));
        let (host, secret) = wait_for("the address", || {
            let printed = process.stdout();
            let (host, secret) = printed.split_once("http://")?.1.split_once('\n')?.0.split_once("/#")?;
            Some((host.to_owned(), secret.to_owned()))
        });
        Self { process, host, secret }
    }

    pub fn http(&self, request: &str, headers: &str, body: &str) -> (u16, String) {
        let mut stream = TcpStream::connect(&self.host).unwrap();
        let head = format!("{request} HTTP/1.1\r\nconnection: close\r\ncontent-length: {}", body.len());
        stream.write_all(format!("{head}\r\n{headers}\r\n\r\n{body}").as_bytes()).unwrap();
        let mut answer = String::new();
        stream.read_to_string(&mut answer).unwrap();
        (answer.split(' ').nth(1).unwrap().parse().unwrap(), answer)
    }

    pub fn headers(&self) -> String {
        format!("host: {}\r\nx-dashboard-secret: {}", self.host, self.secret)
    }

    #[track_caller]
    pub fn api(&self, request: &str, body: Value) -> Value {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        let (status, answer) = self.http(request, &self.headers(), &body);
        assert_eq!(status, 200, "{answer}");
        serde_json::from_str(answer.split_once("\r\n\r\n").unwrap().1).unwrap()
    }

    pub fn overview(&self) -> Value {
        self.api("GET /api/overview", Value::Null)
    }
}
