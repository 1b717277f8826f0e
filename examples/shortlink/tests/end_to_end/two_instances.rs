//! Two processes that share one Redis and one database.

use std::thread;

use counterstore_test_support::wait_until;
use libtest_mimic::Trial;

use crate::site::{Backend, Instance, Site, on};

pub(crate) fn trials() -> Vec<Trial> {
    let mut trials = on![&[Backend::Redis] => they_share_limits_guards_and_statistics];
    trials.extend(on![&[Backend::Redis, Backend::Cluster] => they_sell_each_link_and_check_once]);
    trials
}

/// Sends 20 requests at once, half to each instance, and counts those that got `status`.
fn race(
    instances: &[Instance; 2],
    status: u16,
    send: impl Fn(&Instance, usize) -> u16 + Sync,
) -> usize {
    thread::scope(|scope| {
        let send = &send;
        let racers: Vec<_> = (0..20)
            .map(|n| scope.spawn(move || send(&instances[n % 2], n)))
            .collect();
        racers
            .into_iter()
            .map(|racer| racer.join().unwrap())
            .filter(|got| *got == status)
            .count()
    })
}

fn they_share_limits_guards_and_statistics(site: Site) {
    let rules = "limit = [{ name = 'ip', route = '/ping', by = 'ip', rate = '7/day' }]
        duplicate = [{ rate = '1/1h' }]";
    let both = [site.start_with(rules), site.start_with(rules)];
    assert_eq!(
        race(&both, 200, |service, _| service
            .request("GET /ping")
            .send()
            .status),
        7
    );
    assert_eq!(
        race(&both, 409, |service, _| service
            .shorten("bob", "same")
            .status),
        19
    );
    wait_until("both have counted", || {
        both[0].counts("GET /ping") == Some([20, 13, 0])
    });
}

fn they_sell_each_link_and_check_once(site: Site) {
    let both = [site.start(), site.start()];
    assert_eq!(
        race(&both, 201, |service, n| service.shorten("alice", n).status),
        5
    );
    both[0].top_up("payment=p1&user=alice&links=4");
    assert_eq!(
        race(&both, 201, |service, n| service
            .shorten("alice", 100 + n)
            .status),
        4
    );
    wait_until("both have settled", || site.settled() == 9);

    assert_eq!(both[1].check("alice", "refunded").status, 400);
    let check = |service: &Instance, n| {
        service
            .check("alice", &format!("https://example.com/{n}"))
            .status
    };
    assert_eq!(race(&both, 200, check), 3);
}
