//! Tower layers that limit and count a service's calls, a rules file, and a statistics page.
//!
//! ```no_run
//! use axum::{Router, routing::get};
//! use counterstore_http::{Connection, LimitLayer, Rules};
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let rules = Rules::load("rules.toml")?;
//! let store = counterstore::open(rules.store().unwrap_or("memory://")).await?;
//! let app = Router::new()
//!     .route("/", get(|| async { "hello" }))
//!     .layer(LimitLayer::new(&rules, store)?);
//!
//! let listener = tokio::net::TcpListener::bind("127.0.0.1:3000").await?;
//! axum::serve(listener, app.into_make_service_with_connect_info::<Connection>()).await?;
//! # Ok(())
//! # }
//! ```
//!
//! | To | Use | Feature |
//! |---|---|---|
//! | Read, build, explain or address rules | [`Rules`] | |
//! | Limit requests and stop duplicates | `LimitLayer` | `layers` |
//! | Count and log calls | `StatsLayer` | `layers` |
//! | Show the statistics | `stats_router` | `page` |
//!
//! Both features are on by default. Without them the crate does not depend on axum.

// Without the layers, nothing here looks at a request.
#![cfg_attr(not(feature = "layers"), allow(dead_code))]

mod client;
mod forwarded;
mod head;
#[cfg(feature = "layers")]
mod limit;
#[cfg(feature = "layers")]
mod marks;
#[cfg(feature = "page")]
mod page;
#[cfg(feature = "layers")]
mod problem;
#[cfg(feature = "layers")]
mod request;
mod route;
mod rules;
#[cfg(feature = "layers")]
mod stats;
mod subject;

pub use head::RequestHead;
#[cfg(feature = "page")]
pub use page::stats_router;
pub use rules::{DuplicateRule, Explanation, Headers, LimitRule, Rules, RulesBuilder};
pub use subject::By;
#[cfg(feature = "layers")]
pub use {
    limit::{Denial, LimitFuture, LimitLayer, LimitService},
    marks::{Denied, Failure, LogFields, Refund},
    request::{Connection, RouteTemplate, User},
    stats::{StatsFuture, StatsLayer, StatsService},
};
