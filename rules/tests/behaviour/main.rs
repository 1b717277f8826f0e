//! The rules, and one table of behaviour through every adapter, with real servers and clients.

mod actix_headers;
mod actix_routes;
mod bodies;
mod counting;
mod endings;
mod grpc;
mod long_lists;
mod parsers;
mod reloading;
mod rules_file;
mod servers;
mod verdicts;
mod world;

use std::process::ExitCode;

fn main() -> ExitCode {
    let trials = [
        actix_headers::trials(),
        actix_routes::trials(),
        bodies::trials(),
        counting::trials(),
        endings::trials(),
        grpc::trials(),
        long_lists::trials(),
        parsers::trials(),
        reloading::trials(),
        rules_file::trials(),
        verdicts::trials(),
    ];
    counterstore_test_support::backends::run(trials.into_iter().flatten().collect())
}
