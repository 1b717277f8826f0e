//! Which rules a request matches, and what it is to each of them.

use super::{BoundGuard, BoundLimit, Enforcer};
use crate::route::{Route, method_name};
use crate::subject::Subject;
use crate::{By, RequestHead, request};

/// A rule needs the client's address, and the server supplied none.
pub(super) struct NoPeer;

impl Enforcer {
    #[inline]
    pub(super) fn limits_on<'a>(
        &'a self,
        request: RequestHead<'a>,
    ) -> impl Iterator<Item = &'a BoundLimit> {
        self.limits.iter().filter(move |limit| {
            let routes = &limit.spec.rule.routes;
            routes.is_empty() || routes.iter().any(|route| is_on(route, request))
        })
    }

    #[inline]
    pub(super) fn guards_on<'a>(
        &'a self,
        request: RequestHead<'a>,
    ) -> impl Iterator<Item = &'a BoundGuard> {
        self.guards.iter().filter(move |guard| {
            let (routes, is_safe) = (&guard.spec.rule.routes, request.method.is_safe());
            let guards =
                |route: &Route| (route.method.is_some() || !is_safe) && is_on(route, request);
            routes.is_empty() && !is_safe || routes.iter().any(guards)
        })
    }

    /// Appends to `subject` what the request is by each of `by`.
    #[inline]
    pub(super) fn spell(
        &self,
        subject: &mut Subject,
        by: &[By],
        request: RequestHead<'_>,
    ) -> Result<(), NoPeer> {
        for by in by {
            let found = match by {
                By::Ip => None,
                By::Route => {
                    subject.push_route(method_name(request.method), self.template(request));
                    continue;
                }
                By::User => request::user(request.extensions).map(|user| subject.push_user(user)),
                By::Header(name) => {
                    let value = request.headers.get(name).filter(|value| !value.is_empty());
                    value.map(|value| subject.push_header(value.as_bytes()))
                }
                By::Key(find) => find(request)
                    .filter(|key| !key.is_empty())
                    .map(|key| subject.push_key(&key)),
            };
            if found.is_none() {
                self.clients.spell(subject, request).ok_or(NoPeer)?;
            }
        }
        Ok(())
    }

    /// Where no router has named the route, the limits' own routes are all that we know of.
    fn template<'a>(&'a self, request: RequestHead<'a>) -> Option<&'a str> {
        request::template(request.extensions).or_else(|| {
            let mut routes = self.limits.iter().flat_map(|limit| &limit.spec.rule.routes);
            routes
                .find(|route| is_on(route, request))
                .map(|route| route.template.as_str())
        })
    }
}

fn is_on(route: &Route, request: RequestHead<'_>) -> bool {
    route.takes_method(request.method.as_str())
        && route.takes_path(
            request::whole_uri(request).path(),
            request::template(request.extensions),
        )
}
