//! The driver against real servers: the conformance suite, then what is particular to Redis.

mod fixtures;

use std::process::ExitCode;

use counterstore_conformance::Suite;

use fixtures::{Deployment, FrozenClock, RealTime};

fn main() -> ExitCode {
    Suite::new()
        .fixture("cluster", RealTime::new(Deployment::cluster))
        .fixture("sentinel", RealTime::new(Deployment::sentinel))
        .fixture("tls", RealTime::new(Deployment::tls))
        .fixture("standalone", FrozenClock)
        .run()
}
