//! actix-web runs middleware before its router has chosen a route.

use actix_web::dev::Service;
use actix_web::middleware::{Condition, NormalizePath, TrailingSlash};
use actix_web::test::{TestRequest, init_service};
use actix_web::{App, HttpResponse, rt, web};
use counterstore_actix::Limits;
use counterstore_test_support::backends::{Trial, plain_tests};

use crate::world::still_store;

pub(crate) fn trials() -> Vec<Trial> {
    plain_tests![
        slashes_that_are_tidied_later_evade_no_rule,
        slashes_that_are_tidied_later_earn_no_allowance,
        another_methods_route_hides_no_request,
        a_route_in_doubt_earns_no_exemption,
        another_methods_parameter_exempts_no_route_that_a_rule_names,
    ]
}

/// Sends each request to an application with these routes, whose limits run first.
fn expect(rules: &str, slashes: Option<TrailingSlash>, routes: &[&str], steps: &[(&str, u16)]) {
    let limits = Limits::new(&rules.parse().unwrap(), still_store()).unwrap();
    let mut app = App::new();
    for (method, path) in routes.iter().filter_map(|route| route.split_once(' ')) {
        let route = web::method(method.parse().unwrap());
        app = app.route(path, route.to(HttpResponse::Ok));
    }
    let tidy = NormalizePath::new(slashes.unwrap_or_default());
    let app = app.wrap(Condition::new(slashes.is_some(), tidy));
    rt::System::new().block_on(async {
        let service = init_service(app.wrap(limits)).await;
        for (line, status) in steps {
            let (method, path) = line.split_once(' ').unwrap();
            let request = TestRequest::with_uri(path).method(method.parse().unwrap());
            let response = service.call(request.to_request()).await.unwrap();
            assert_eq!(response.status(), *status, "{line}");
        }
    });
}

fn closed(route: &str) -> String {
    format!("limit = [{{ name = 'a', route = '{route}', by = [], rate = '0/1h' }}]")
}

fn slashes_that_are_tidied_later_evade_no_rule() {
    let steps = [
        ("POST /a/cards", 429),
        ("POST /a/cards/", 429),
        ("POST /a//cards///?x=1", 429),
        ("POST /a/links/", 200),
    ];
    for (slashes, route) in [
        (TrailingSlash::Trim, "POST /a/cards"),
        (TrailingSlash::Always, "POST /a/cards/"),
    ] {
        let routes = [route, "POST /{tail:.*}"];
        expect(&closed(route), Some(slashes), &routes, &steps);
        expect(&closed(route), Some(slashes), &routes[1..], &steps);
    }
}

fn slashes_that_are_tidied_later_earn_no_allowance() {
    expect(
        "limit = [{ name = 'a', by = 'route', rate = '1/1h' }]",
        Some(TrailingSlash::Trim),
        &["POST /a/cards", "POST /{tail:.*}"],
        &[
            ("POST /a/cards", 200),
            ("POST /a/cards/", 429),
            ("POST /a//cards", 429),
            ("POST /links", 200),
        ],
    );
}

fn another_methods_route_hides_no_request() {
    expect(
        &closed("PUT /cards/{id}"),
        None,
        &["GET /cards/all", "PUT /cards/{id}"],
        &[("PUT /cards/all", 429), ("GET /cards/all", 200)],
    );
}

fn a_route_in_doubt_earns_no_exemption() {
    let except = "except = { route = ['/', '/ping', '/cards/{id}', '/public/{*rest}'] }";
    expect(
        &format!("{except}\n{}", closed("/{*all}")),
        None,
        &[
            "GET /ping",
            "GET /cards/all",
            "GET /cards/{id}",
            "GET /{tail:.*}",
        ],
        &[
            ("GET /", 200),
            ("GET /ping", 200),
            ("GET /ping/", 429),
            ("GET /cards/7", 200),
            ("GET /cards/all", 429),
            ("GET /public/a", 200),
            ("GET /public/a/", 200),
            ("GET /public/", 429),
            ("GET /public//", 429),
        ],
    );
}

fn another_methods_parameter_exempts_no_route_that_a_rule_names() {
    let limit = |except| {
        let routes = "['PUT /cards/all', '/cards/{card}', '/{*all}']";
        format!("[[limit]]\nname = 'a'\nroute = {routes}\nby = []\nrate = '0/1h'\n{except}")
    };
    let routes = ["GET /cards/{id}", "PUT /cards/all", "PUT /cards/{id}"];
    for (route, status) in [
        ("/cards/{id}", 429),
        ("/cards/{*rest}", 200),
        ("/cards/{id}', '/cards/all", 200),
    ] {
        let except = format!("except = {{ route = ['{route}'] }}");
        let steps = [
            ("PUT /cards/all", status),
            ("PUT /cards/7", 200),
            ("GET /cards/all", 200),
        ];
        for rules in [
            limit(except.clone()),
            format!("{except}\n{}", limit(String::new())),
        ] {
            expect(&rules, None, &routes, &steps);
        }
    }
}
