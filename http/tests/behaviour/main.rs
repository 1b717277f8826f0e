//! The rules, the layers and the page, with services driven directly.

mod browser;
mod client_address;
mod duplicates;
mod headers;
mod limits;
mod log_capture;
mod page;
mod parsers;
mod refunds;
mod routes;
mod rules_file;
mod statistics;
mod store_failures;
mod subjects;
mod support;

use std::process::ExitCode;

fn main() -> ExitCode {
    let trials = [
        browser::trials(),
        client_address::trials(),
        duplicates::trials(),
        headers::trials(),
        limits::trials(),
        page::trials(),
        parsers::trials(),
        refunds::trials(),
        routes::trials(),
        rules_file::trials(),
        statistics::trials(),
        store_failures::trials(),
        subjects::trials(),
    ];
    log_capture::install();
    counterstore_test_support::backends::run(trials.into_iter().flatten().collect())
}
