//! The servers and faults do what the tests built on them take for granted.

mod faults;
mod lifecycle;
mod topologies;

use std::process::ExitCode;

use counterstore_test_support::{why_no_frozen_clock, why_no_redis};
use libtest_mimic::{Arguments, Completion, Trial};

macro_rules! trials {
    ($why_not:path: $($module:ident::$case:ident),* $(,)?) => {
        [$(Trial::ignorable_test(concat!(stringify!($module), "::", stringify!($case)), || {
            if let Some(reason) = $why_not() {
                return Ok(Completion::ignored_with(reason));
            }
            $module::$case();
            Ok(Completion::Completed)
        })),*]
    };
}

fn main() -> ExitCode {
    if std::env::var_os(lifecycle::HOLD_A_SERVER).is_some() {
        lifecycle::hold_a_server();
    }
    let mut trials = Vec::from(trials![why_no_redis:
        topologies::a_cluster_moves_slots_and_promotes_replicas,
        topologies::a_sentinel_promotes_the_replica,
        lifecycle::a_restart_keeps_the_port_and_loses_the_data,
        lifecycle::a_server_does_not_outlive_a_killed_test,
        faults::a_paused_server_answers_only_once_resumed,
        faults::a_dropped_reply_leaves_the_write_applied,
        faults::a_stall_holds_requests_and_a_cut_loses_them,
    ]);
    trials.extend(trials![why_no_frozen_clock:
        lifecycle::a_frozen_clock_moves_only_when_set,
    ]);
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
