//! Stands in for the session that channel delivery posts to.
//! It takes every task but the block `handing`, which it leaves unconfirmed.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;

/// Gives its port.
pub fn listen() -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    thread::spawn(move || {
        let mut unconfirmed = Vec::new();
        for mut stream in listener.incoming().flatten() {
            match body(&stream) {
                Some(event) if event.contains(&super::id("handing")) => unconfirmed.push(stream),
                Some(_) => drop(stream.write_all(b"HTTP/1.1 204 No Content\r\nconnection: close\r\n\r\n")),
                None => {}
            }
        }
    });
    port
}

/// `None` when the daemon only looks whether anybody listens.
fn body(stream: &TcpStream) -> Option<String> {
    let mut reader = BufReader::new(stream);
    let head: Vec<String> =
        (&mut reader).lines().map_while(Result::ok).take_while(|l| !l.is_empty()).collect();
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok())?;
    std::io::read_to_string(reader.take(length)).ok()
}
