use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use counterstore_test_support::{FaultProxy, RedisServer};

fn send_increment(address: SocketAddr) -> TcpStream {
    let mut stream = TcpStream::connect(address).unwrap();
    stream.write_all(b"INCR key\r\n").unwrap();
    stream
}

/// The reply, which is empty if the connection was closed, or `None` if none came in time.
fn reply_within(millis: u64, mut stream: &TcpStream) -> Option<String> {
    let timeout = Duration::from_millis(millis);
    stream.set_read_timeout(Some(timeout)).unwrap();
    let mut reply = [0; 64];
    let length = stream.read(&mut reply).ok()?;
    Some(String::from_utf8_lossy(&reply[..length]).into_owned())
}

fn reply(stream: &TcpStream) -> String {
    reply_within(60_000, stream).expect("a reply, or the end of the connection")
}

pub(crate) fn a_paused_server_answers_only_once_resumed() {
    let server = RedisServer::start();
    server.pause();
    let client = send_increment(server.address());
    assert_eq!(reply_within(50, &client), None);
    server.resume();
    assert_eq!(reply(&client), ":1\r\n");
}

pub(crate) fn a_dropped_reply_leaves_the_write_applied() {
    let server = RedisServer::start();
    let proxy = FaultProxy::start(server.address());
    proxy.drop_next_reply();
    assert_eq!(reply(&send_increment(proxy.address())), "");
    assert_eq!(reply(&send_increment(proxy.address())), ":2\r\n");
    assert_eq!(proxy.connections_accepted(), 2);
}

pub(crate) fn a_stall_holds_requests_and_a_cut_loses_them() {
    let server = RedisServer::start();
    let proxy = FaultProxy::start(server.address());
    proxy.stall();
    let mut client = send_increment(proxy.address());
    assert_eq!(reply_within(50, &client), None);
    assert!(!server.command::<bool>(&["EXISTS", "key"]));
    proxy.resume();
    assert_eq!(reply(&client), ":1\r\n");

    proxy.stall();
    client.write_all(b"INCR key\r\n").unwrap();
    proxy.cut_connections();
    proxy.resume();
    assert_eq!(reply(&send_increment(proxy.address())), ":2\r\n");
}
