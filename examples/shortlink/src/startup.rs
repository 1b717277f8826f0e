//! The process around the service: its log, its signals and its welcome.

use std::io;
use std::net::SocketAddr;

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

pub(crate) fn log_to_stderr() {
    let wanted = std::env::var("RUST_LOG")
        .ok()
        .and_then(|targets| targets.parse().ok());
    let format = tracing_subscriber::fmt::layer()
        .with_writer(io::stderr)
        .with_ansi(false);
    let targets = wanted.unwrap_or(Targets::new().with_default(Level::INFO));
    tracing_subscriber::registry()
        .with(format)
        .with(targets)
        .init();
}

/// Ends at SIGINT or SIGTERM, even one that comes before it is first polled.
#[cfg(unix)]
pub(crate) fn interrupted() -> io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};

    let (mut interrupt, mut terminate) = (
        signal(SignalKind::interrupt())?,
        signal(SignalKind::terminate())?,
    );
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

/// Ends at Ctrl-C.
#[cfg(windows)]
pub(crate) fn interrupted() -> io::Result<impl Future<Output = ()>> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move { interrupt.recv().await.unwrap_or_default() })
}

/// Commands to try, with the passwords that the database made up when it was created.
pub(crate) fn welcome(address: SocketAddr, logins: &[(String, String)]) -> String {
    let password = |user| {
        logins
            .iter()
            .find(|(name, _)| name == user)
            .map_or("", |(_, password)| password)
    };
    format!(
        include_str!("welcome.txt"),
        address = address,
        alice = password("alice"),
        bob = password("bob"),
        admin = password("admin"),
    )
}
