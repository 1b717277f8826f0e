use std::io::{self, BufRead, BufReader};
use std::net::TcpStream;
use std::process::{self, Command, Stdio};
use std::time::Duration;
use std::{env, thread};

use counterstore_test_support::{RedisServer, wait_until};

pub(crate) const HOLD_A_SERVER: &str = "COUNTERSTORE_HOLD_A_SERVER";

pub(crate) fn a_restart_keeps_the_port_and_loses_the_data() {
    let mut server = RedisServer::builder().password("a b").start();
    let address = server.address();
    server.command::<()>(&["SET", "key", "1"]);
    server.stop();
    assert!(TcpStream::connect(address).is_err());
    server.restart();
    assert!(TcpStream::connect(address).is_ok());
    assert!(!server.command::<bool>(&["EXISTS", "key"]));
}

/// Runs in a child process, which the test below kills.
pub(crate) fn hold_a_server() {
    let server = RedisServer::start();
    println!("{}", server.unix_socket().display());
    let _ = io::stdin().read_line(&mut String::new());
    process::exit(1);
}

pub(crate) fn a_server_does_not_outlive_a_killed_test() {
    let mut test = Command::new(env::current_exe().unwrap())
        .env(HOLD_A_SERVER, "1")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(test.stdout.take().unwrap()).lines();
    let socket = lines.next().unwrap().unwrap();
    let client = redis::Client::open(format!("redis+unix://{socket}")).unwrap();
    let mut connection = client.get_connection().unwrap();

    test.kill().unwrap();
    test.wait().unwrap();

    let mut is_gone = || redis::cmd("PING").exec(&mut connection).is_err();
    wait_until("the server is gone", &mut is_gone);
    wait_until("its files are gone", || !std::fs::exists(&socket).unwrap());
}

pub(crate) fn a_frozen_clock_moves_only_when_set() {
    const START: i64 = 1_893_456_000_000;
    let mut server = RedisServer::builder().frozen_at(START).start();
    server.command::<()>(&["SET", "key", "1", "PX", "1000"]);
    let time_left = || server.command::<i64>(&["PTTL", "key"]);
    for _ in 0..100 {
        thread::sleep(Duration::from_micros(300));
        assert_eq!((server.time(), time_left()), (START, 1000));
    }
    for (step, left) in [(999, 1), (-3_600_000, 3_601_000), (1001, -2)] {
        server.set_time(START + step);
        assert_eq!(time_left(), left);
    }
    server.restart();
    assert_eq!(server.time(), START + 1001);
}
