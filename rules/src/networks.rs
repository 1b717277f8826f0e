//! Lists of networks, such as a CDN's, which may have thousands of entries.

use std::net::IpAddr;

use ipnet::{IpNet, Ipv4Net};

#[derive(Clone, Debug)]
pub(crate) struct Networks {
    /// As they were written.
    pub(crate) listed: Vec<IpNet>,
    /// In order, without those that lie inside another.
    outermost: Vec<IpNet>,
}

impl Networks {
    pub(crate) fn new(listed: Vec<IpNet>) -> Self {
        let mut outermost: Vec<_> = listed.iter().map(IpNet::trunc).collect();
        outermost.sort_unstable_by_key(|network| (network.addr(), network.prefix_len()));
        outermost.dedup_by(|later, earlier| earlier.contains(&*later));
        Self { listed, outermost }
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.listed.is_empty()
    }

    #[inline]
    pub(crate) fn contain(&self, address: IpAddr) -> bool {
        let begun = (self.outermost).partition_point(|network| network.addr() <= address);
        (self.outermost[..begun].last()).is_some_and(|network| network.contains(&address))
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
