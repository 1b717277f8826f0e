//! Who the client is: the peer, or whom a trusted proxy speaks for.

use std::net::IpAddr;

use http::{HeaderMap, HeaderName};
use ipnet::{IpNet, Ipv4Net};

use crate::forwarded;

#[derive(Clone, Debug)]
pub(crate) struct Clients {
    pub(crate) trusted_proxies: Vec<IpNet>,
    pub(crate) header: HeaderName,
    /// From 1 to 128.
    pub(crate) ipv6_prefix: u8,
}

impl Clients {
    /// Appends the request's client to `subject`, unless the server supplied no peer address.
    #[cfg(feature = "layers")]
    #[inline]
    pub(crate) fn spell(
        &self,
        subject: &mut crate::subject::Subject,
        request: crate::RequestHead<'_>,
    ) -> Option<()> {
        let peer = crate::request::connection(request.extensions)?.peer;
        subject.push_address(self.address(peer.ip(), request.headers), self.ipv6_prefix);
        Some(())
    }

    /// The nearest hop that is no trusted proxy. If the header ends, or stops making sense,
    /// before there is one, it is the furthest proxy.
    #[inline]
    pub(crate) fn address(&self, peer: IpAddr, headers: &HeaderMap) -> IpAddr {
        let mut client = peer.to_canonical();
        if self.trusts(client) {
            for hop in forwarded::hops(headers, &self.header) {
                client = hop;
                if !self.trusts(hop) {
                    break;
                }
            }
        }
        client
    }

    #[inline]
    fn trusts(&self, address: IpAddr) -> bool {
        self.trusted_proxies
            .iter()
            .any(|network| network.contains(&address))
    }
}

/// An address or a network. Mapped from IPv4, it is IPv4, as the addresses it is compared with are.
pub(crate) fn parse_network(text: &str) -> Option<IpNet> {
    let text = text.trim();
    let network = text
        .parse()
        .or_else(|_| text.parse::<IpAddr>().map(IpNet::from))
        .ok()?;
    Some(match (network.addr().to_canonical(), network) {
        (IpAddr::V4(address), IpNet::V6(mapped)) => {
            Ipv4Net::new(address, mapped.prefix_len().checked_sub(96)?)
                .ok()?
                .into()
        }
        _ => network,
    })
}
