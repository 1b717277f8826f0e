//! Loopback ports that stay ours while a server starts, stops and starts again.

use std::hash::{BuildHasher, RandomState};
use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::ops::Range;

/// These, and the Cluster bus ports above them, are below the range that kernels hand out to
/// outgoing connections and to `bind` on port 0.
const PORTS: Range<u16> = 10_000..20_000;
const CLUSTER_BUS_OFFSET: u16 = 10_000;

/// A TCP port that no other test will pick, in this process or another.
///
/// The claim is the UDP port of the same number: only one socket can hold it, it leaves the TCP
/// port free for the server, and the kernel releases it however the process ends.
#[derive(Debug)]
pub(crate) struct Port {
    pub(crate) number: u16,
    _claim: UdpSocket,
}

impl Port {
    pub(crate) fn reserve() -> Self {
        let start = RandomState::new().hash_one(()) as usize % PORTS.len();
        let mut candidates = PORTS.cycle().skip(start).take(PORTS.len());
        candidates.find_map(Self::claim).expect("a port is free")
    }

    fn claim(number: u16) -> Option<Self> {
        let _claim = UdpSocket::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
        let is_free = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok();
        (is_free(number) && is_free(number + CLUSTER_BUS_OFFSET)).then_some(Self { number, _claim })
    }
}
