//! Requests through the tower layer, in front of a handler that does nothing.

use std::net::SocketAddr;

use axum::body::Body;
use axum::extract::ConnectInfo;
use axum::http::{Request, StatusCode};
use axum::{Router, routing::get};
use counterstore::{Result, Store};
use counterstore_http::{By, Except, LimitLayer, LimitRule, Rules, RulesBuilder};
use tower::ServiceExt;

use crate::subjects::{USUAL, shuffled};
use crate::suite::{ALONE, Suite};

pub(crate) fn measure(suite: &mut Suite) {
    let cases = [
        ("admitted", "1000000/1h", StatusCode::OK),
        ("denied", "1/1h", StatusCode::TOO_MANY_REQUESTS),
    ];
    for (case, rate, status) in cases {
        suite.case(
            &format!("layer/{case}"),
            ALONE,
            async |store| {
                Ok((
                    warm_service(store, limit("api").rate(rate), 0).await?,
                    status,
                ))
            },
            async |(service, status): &(Router, StatusCode), call| {
                Ok(request(service, call).await == *status)
            },
        );
    }
    for rules in [10, 2000] {
        let rule = || limit("api").route("GET /items/{id}").rate("1000000/1h");
        suite.case(
            &format!("layer/among_{rules}_rules"),
            ALONE,
            async |store| warm_service(store, rule(), rules - 1).await,
            async |service: &Router, call| Ok(request(service, call).await == StatusCode::OK),
        );
    }
    for networks in [400_u16, 4000] {
        let network = |[high, low]: [u8; 2]| format!("10.{high}.{low}.0/25");
        let except = (0..networks).fold(Except::new(), |except, n| {
            except.ip(&network(n.to_be_bytes()))
        });
        let rule = || limit("api").rate("1000000/1h").except(except.clone());
        suite.case(
            &format!("layer/except_{networks}_networks"),
            ALONE,
            async |store| warm_service(store, rule(), 0).await,
            async |service: &Router, call| Ok(request(service, call).await == StatusCode::OK),
        );
    }
}

fn limit(name: &str) -> LimitRule {
    LimitRule::new(name, [By::Ip, By::Route])
}

/// The `others` are rules on routes that start as the request's does.
async fn warm_service(store: Store, rule: LimitRule, others: usize) -> Result<Router> {
    let other = |n| {
        limit(&format!("other-{n}"))
            .route(&format!("/items/{{id}}/{n}"))
            .rate("1/s")
    };
    let rules = (0..others)
        .map(other)
        .fold(Rules::builder(), RulesBuilder::limit);
    let rules = rules.limit(rule).build()?;
    let limits = LimitLayer::new(&rules, store)?;
    let service = Router::new().route("/items/{id}", get(async || ()));
    let service = service.layer(limits).with_state(());
    for client in 0..USUAL {
        request(&service, client).await;
    }
    Ok(service)
}

async fn request(service: &Router, call: usize) -> StatusCode {
    let [.., high, low] = shuffled(call, USUAL).to_be_bytes();
    let client = ConnectInfo(SocketAddr::from(([198, 18, high, low], 50_000)));
    let request = Request::get("/items/7").extension(client);
    let request = request.body(Body::empty()).expect("a valid request");
    let Ok(response) = service.clone().oneshot(request).await;
    response.status()
}
