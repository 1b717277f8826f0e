//! Lists that are searched through an index give what reading them through would.

use std::net::{IpAddr, Ipv6Addr};

use counterstore_rules::{By, Connection, Except, LimitRule, Rules};
use counterstore_test_support::backends::{Trial, plain_tests};
use ipnet::IpNet;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use crate::parsers::check;

pub(crate) fn trials() -> Vec<Trial> {
    plain_tests![
        a_proxy_is_trusted_if_any_of_nested_networks_has_it,
        an_exemption_is_taken_if_it_is_on_any_route_of_its_rule,
        a_limit_is_found_among_many_in_any_case,
    ]
}

fn limit(name: &str) -> LimitRule {
    LimitRule::new(name, [By::Ip]).rate("1/s")
}

fn a_proxy_is_trusted_if_any_of_nested_networks_has_it() {
    let address = || {
        any::<(bool, u8)>().prop_map(|(is_v4, last)| match is_v4 {
            true => IpAddr::from([255, 255, 255, last]),
            false => Ipv6Addr::new(0xfd00, 0, 0, 0, 0, 0, 0, last.into()).into(),
        })
    };
    let network = (address(), 0..8_u8).prop_map(|(address, host_bits)| {
        IpNet::new(address, IpNet::from(address).prefix_len() - host_bits).unwrap()
    });
    check((vec(network, 0..12), address()), |(networks, peer)| {
        let rules = Rules::builder().trusted_proxies(networks.iter().map(IpNet::to_string));
        let request = http::Request::builder()
            .header("x-forwarded-for", "203.0.113.7")
            .extension(Connection {
                peer: (peer, 1).into(),
                local: None,
            });
        let client = rules.build().unwrap().client(&request.body(()).unwrap());
        assert_eq!(
            client.unwrap() == "203.0.113.7",
            networks.iter().any(|network| network.contains(&peer))
        );
    });
}

fn an_exemption_is_taken_if_it_is_on_any_route_of_its_rule() {
    let route = || {
        let segments = vec(select(&["/a", "/b", "/{id}"]), 1..4);
        (segments, select(&["", "", "/{*rest}"]))
    };
    let spell = |(segments, end): &(Vec<&str>, &str)| segments.concat() + end;
    check((vec(route(), 1..4), route()), |(routes, exempt)| {
        let meets = |(own, end): &(Vec<&str>, &str)| {
            let mut pairs = own.iter().zip(&exempt.0);
            pairs.all(|(a, b)| a == b || [*a, *b].contains(&"/{id}"))
                && match own.len().cmp(&exempt.0.len()) {
                    std::cmp::Ordering::Less => !end.is_empty(),
                    std::cmp::Ordering::Equal => *end == exempt.1,
                    std::cmp::Ordering::Greater => !exempt.1.is_empty(),
                }
        };
        let rule = (routes.iter()).fold(limit("a"), |rule, route| rule.route(&spell(route)));
        let rule = rule.except(Except::new().route(&spell(&exempt)));
        let built = Rules::builder().limit(rule).build();
        assert_eq!(
            built.is_err_and(|error| error.message().contains("on none of this rule's routes")),
            !routes.iter().any(meets)
        );
    });
}

fn a_limit_is_found_among_many_in_any_case() {
    let names = ["b", "A", "_", "Ba", "ab", "É", "Z"];
    let rules = names.map(|name| limit(name).plan(name, ["2/s"]));
    let rules = (rules.into_iter()).fold(Rules::builder(), |rules, rule| rules.limit(rule));
    let rules = rules.build().unwrap();
    for name in names {
        for spelled in [name.to_ascii_lowercase(), name.to_ascii_uppercase()] {
            assert_eq!(rules.plans(&spelled).unwrap().next().unwrap().0, name);
        }
    }
    assert!(rules.rates("bab").is_err());
}
