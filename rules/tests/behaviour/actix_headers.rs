//! The actix-web middleware converts only the headers that are read.

use actix_web::dev::Service;
use actix_web::test::{TestRequest, init_service};
use actix_web::{App, HttpResponse, rt, web};
use counterstore_actix::{By, Enforcer, LimitRule, Limits, Rules};
use counterstore_test_support::backends::{Trial, plain_tests};

use crate::world::still_store;

pub(crate) fn trials() -> Vec<Trial> {
    plain_tests![new_rules_and_closures_see_the_headers_that_they_ask_for]
}

fn by(by: By) -> Rules {
    let is_header = matches!(by, By::Header(_));
    let limit = LimitRule::new("a", [by]).rate("1/1h");
    let limit = if is_header { limit.verified() } else { limit };
    Rules::builder().limit(limit).build().unwrap()
}

fn new_rules_and_closures_see_the_headers_that_they_ask_for() {
    let enforcer = Enforcer::new(&by(By::Ip), still_store()).unwrap();
    let limits = Limits::from(enforcer.clone()).on_denial(|denial| {
        let echo = denial.request().headers["x-echo"].as_bytes().to_vec();
        let mut response = HttpResponse::TooManyRequests();
        response.insert_header(("x-own", echo)).finish()
    });
    let handler = async || HttpResponse::Ok().insert_header(("x-own", "ok")).finish();
    let key = By::key(|request| Some(request.headers.get("x-team")?.to_str().ok()?.into()));
    rt::System::new().block_on(async {
        let service =
            init_service(App::new().route("/", web::get().to(handler)).wrap(limits)).await;
        for rules in [by(By::Header("x-team".parse().unwrap())), by(key)] {
            enforcer.replace(&rules).unwrap();
            for (team, own) in [("red", "ok"), ("blue", "ok"), ("red", "refused")] {
                let request = TestRequest::get()
                    .insert_header(("x-team", team))
                    .insert_header(("x-echo", "refused"));
                let response = service.call(request.to_request()).await.unwrap();
                assert_eq!(response.headers().get("x-own").unwrap(), own);
                assert!(response.headers().contains_key("ratelimit"));
            }
        }
    });
}
