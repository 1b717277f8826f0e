//! Who the client is: the peer, or whom a trusted proxy speaks for.

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use http::{HeaderMap, HeaderName};

use crate::networks::Networks;
use crate::{LOG, RequestHead, forwarded};

#[derive(Clone, Debug)]
pub(crate) struct Clients {
    pub(crate) trusted_proxies: Networks,
    /// How many of the nearest hops, the peer first, are proxies whatever their addresses.
    pub(crate) trusted_hops: usize,
    pub(crate) header: HeaderName,
    /// From 1 to 128.
    pub(crate) ipv6_prefix: u8,
    pub(crate) warned_of_proxy: Arc<AtomicBool>,
}

impl Clients {
    /// The nearest hop that is no trusted proxy. If the header ends, or stops making sense,
    /// before there is one, it is the furthest proxy. It is `None` if no address is known at all.
    #[inline]
    pub(crate) fn address(&self, request: RequestHead<'_>) -> Option<IpAddr> {
        let mut client = request
            .connection()
            .map(|ends| ends.peer.ip().to_canonical());
        if self.trusted_hops == 0 && !self.trusts(client?) {
            self.warn_of_unlisted_proxy(client?, request.headers);
            return client;
        }
        for (hop, distance) in forwarded::hops(request.headers, &self.header).zip(1..) {
            client = Some(hop);
            if distance >= self.trusted_hops && !self.trusts(hop) {
                break;
            }
        }
        client
    }

    /// The [address](Self::address), unless it is only that of a proxy that the rules do not list.
    /// An exemption for such an address would cover everyone behind it.
    pub(crate) fn own_address(&self, request: RequestHead<'_>) -> Option<IpAddr> {
        let client = self.address(request)?;
        let is_unlisted_proxy = self.trusted_hops == 0
            && self.looks_like_a_proxy(client, request.headers)
            && !self.trusts(request.connection()?.peer.ip().to_canonical());
        (!is_unlisted_proxy).then_some(client)
    }

    fn looks_like_a_proxy(&self, peer: IpAddr, headers: &HeaderMap) -> bool {
        is_private(peer) && headers.contains_key(&self.header)
    }

    fn warn_of_unlisted_proxy(&self, peer: IpAddr, headers: &HeaderMap) {
        if !self.warned_of_proxy.load(Relaxed)
            && self.looks_like_a_proxy(peer, headers)
            && !self.warned_of_proxy.swap(true, Relaxed)
        {
            let header = &self.header;
            tracing::warn!(
                target: LOG,
                "{peer} sends {header} but is no trusted proxy, so all the clients behind it share \
                 one allowance; if it is your proxy, add trusted_proxies = [\"{peer}\"] to the \
                 rules, or trusted_hops = 1 if its address changes"
            );
        }
    }

    #[inline]
    fn trusts(&self, address: IpAddr) -> bool {
        self.trusted_proxies.contain(address)
    }
}

/// Whether no host on the internet could have it.
fn is_private(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => {
            let is_carrier_grade = matches!(address.octets(), [100, 64..128, ..]);
            address.is_private()
                || address.is_loopback()
                || address.is_link_local()
                || is_carrier_grade
        }
        IpAddr::V6(address) => {
            address.is_unique_local() || address.is_loopback() || address.is_unicast_link_local()
        }
    }
}
