//! Finding all the routes that a request is on, in a time that follows its path and not their number.
//!
//! Router libraries find only the best route, and every rule that covers a request applies to it.

use std::borrow::Cow;
use std::fmt;

use foldhash::HashMap;
use percent_encoding::percent_decode;
use smallvec::SmallVec;

use super::{Route, Segment};
use crate::RequestHead;
use crate::request::Unrouted;

/// Positions among the entries.
type Found = SmallVec<[usize; 8]>;

/// Routes, each with a value. Whatever it lists comes in the order of insertion.
#[derive(Clone)]
pub(crate) struct RouteIndex<T> {
    entries: Vec<(Route, T)>,
    root: Box<Node>,
    by_template: HashMap<String, Vec<usize>>,
}

/// The routes that start with the segments that lead here.
#[derive(Clone, Default)]
struct Node {
    ending: Vec<usize>,
    taking_the_rest: Vec<usize>,
    literals: HashMap<Vec<u8>, Node>,
    /// By their prefixes.
    parameters: HashMap<Vec<u8>, Node>,
    prefix_lengths: Vec<usize>,
}

impl<T> RouteIndex<T> {
    pub(crate) fn insert(&mut self, route: Route, value: T) {
        let position = self.entries.len();
        let mut node = &mut *self.root;
        for segment in &route.segments {
            match segment {
                Segment::Literal(text) => node = node.literals.entry(text.clone()).or_default(),
                Segment::Parameter { prefix } => {
                    if !node.prefix_lengths.contains(&prefix.len()) {
                        node.prefix_lengths.push(prefix.len());
                    }
                    node = node.parameters.entry(prefix.clone()).or_default();
                }
                Segment::Rest => {}
            }
        }
        match route.segments.last() {
            Some(Segment::Rest) => node.taking_the_rest.push(position),
            _ => node.ending.push(position),
        }
        self.by_template
            .entry(route.template.clone())
            .or_default()
            .push(position);
        self.entries.push((route, value));
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &(Route, T)> {
        self.entries.iter()
    }

    /// The routes that `request` is on, or may turn out to be on.
    pub(crate) fn matching<'a>(
        &'a self,
        request: RequestHead<'a>,
    ) -> impl Iterator<Item = &'a (Route, T)> {
        let template = request.template();
        let mut found = self.root.find(request.whole_uri().path(), template);
        // The router's word holds even if a layer has rewritten the path.
        if let Some(named) = template.and_then(|template| self.by_template.get(template)) {
            add(&mut found, named);
        }
        if request.is_unrouted() {
            for path in Unrouted::tidied(request.whole_uri().path()) {
                self.root.walk(segments(&path), None, &mut found);
            }
        }
        self.for_method(found, request)
    }

    /// Whether `request` is on one of the routes, wherever its router may yet send it. The router
    /// may have any of the `named` routes, behind the one that was guessed.
    pub(crate) fn surely_matches<U>(
        &self,
        request: RequestHead<'_>,
        named: &RouteIndex<U>,
    ) -> bool {
        if !request.is_unrouted() {
            return self.matching(request).next().is_some();
        }
        let routes = |path, template| self.for_method(self.root.find(path, template), request);
        let is_on_one = |path, template| routes(path, template).next().is_some();
        let (path, guess) = (request.whole_uri().path(), request.template());
        // Trimmed, `/public/` is no longer under `/public/{*rest}`.
        let survives_trimming = || match path.strip_suffix('/') {
            None => true,
            Some(trimmed) => {
                routes(path, guess).any(|(route, _)| route.template.ends_with('/'))
                    || is_on_one(trimmed, guess)
            }
        };
        // One that takes the rest of a path stands for many of the router's, and names none.
        let survives_other_guesses = || {
            named.matching(request).all(|(route, _)| {
                route.segments.ends_with(&[Segment::Rest]) || is_on_one(path, Some(&route.template))
            })
        };
        is_on_one(path, guess)
            && !path.contains("//")
            && survives_trimming()
            && survives_other_guesses()
    }

    fn for_method<'a>(
        &'a self,
        found: Found,
        request: RequestHead<'a>,
    ) -> impl Iterator<Item = &'a (Route, T)> {
        self.in_order(found)
            .filter(move |(route, _)| route.takes_method(request.method.as_str()))
    }

    /// The routes that [cover](Route::covers) `route`.
    pub(crate) fn covering<'a>(&'a self, route: &'a Route) -> impl Iterator<Item = &'a (Route, T)> {
        let (mut found, mut node) = (Found::new(), Some(&*self.root));
        for segment in &route.segments {
            let Some(here) = node else { break };
            add(&mut found, &here.taking_the_rest);
            node = match segment {
                Segment::Literal(text) => here.literals.get(text),
                Segment::Parameter { prefix } => here.parameters.get(prefix),
                Segment::Rest => None,
            };
        }
        found.extend(node.into_iter().flat_map(|node| &node.ending).copied());
        self.in_order(found)
            .filter(|(other, _)| other.covers(route))
    }

    /// Whether one of the routes that [overlap](Route::overlaps) `route` passes `test`.
    pub(crate) fn any_overlapping(&self, route: &Route, test: impl Fn(&Route) -> bool) -> bool {
        self.root.any_along(&route.segments, &|position| {
            let (other, _) = &self.entries[position];
            other.overlaps(route) && test(other)
        })
    }

    fn in_order(&self, mut found: Found) -> impl Iterator<Item = &(Route, T)> {
        found.sort_unstable();
        found.dedup();
        found.into_iter().map(|position| &self.entries[position])
    }
}

impl Node {
    /// Whether `test` passes for one of the routes whose literals agree with `segments`.
    fn any_along(&self, segments: &[Segment], test: &impl Fn(usize) -> bool) -> bool {
        let mut here = self.ending.iter().chain(&self.taking_the_rest);
        here.any(|&position| test(position)) || {
            let rest = match segments {
                [] => return false,
                [Segment::Rest] => segments,
                [_, rest @ ..] => rest,
            };
            let is_along = |next: &Node| next.any_along(rest, test);
            self.parameters.values().any(is_along)
                || match &segments[0] {
                    Segment::Literal(text) => self.literals.get(text).is_some_and(is_along),
                    _ => self.literals.values().any(is_along),
                }
        }
    }

    fn find(&self, path: &str, template: Option<&str>) -> Found {
        let mut found = Found::new();
        self.walk(segments(path), template.map(segments), &mut found);
        found
    }

    /// `routed` is what is left of the template that the router chose, if that is known.
    fn walk<'a, S>(&self, mut path: S, mut routed: Option<S>, found: &mut Found)
    where
        S: Iterator<Item = &'a [u8]> + Clone,
    {
        let Some(text) = path.next() else {
            return add(found, &self.ending);
        };
        add(found, &self.taking_the_rest);
        let routed_here = routed.as_mut().and_then(Iterator::next);
        let decoded = match text.contains(&b'%') {
            true => Cow::from(percent_decode(text)),
            false => Cow::from(text),
        };
        if let Some(next) = self.literals.get(&*decoded) {
            next.walk(path.clone(), routed.clone(), found);
        }
        for &length in &self.prefix_lengths {
            // `/{code}` is not `/ping`, when the router has a route for each.
            if routed_here.map_or(text.len() > length, |routed| routed.contains(&b'{'))
                && let Some(next) = decoded
                    .get(..length)
                    .and_then(|prefix| self.parameters.get(prefix))
            {
                next.walk(path.clone(), routed.clone(), found);
            }
        }
    }
}

fn segments(path: &str) -> impl Iterator<Item = &[u8]> + Clone {
    path.as_bytes().split(|&byte| byte == b'/')
}

#[inline]
fn add(found: &mut Found, positions: &[usize]) {
    for &position in positions {
        found.push(position);
    }
}

impl<T> Default for RouteIndex<T> {
    fn default() -> Self {
        Self {
            entries: Vec::new(),
            root: Box::default(),
            by_template: HashMap::default(),
        }
    }
}

impl<T> FromIterator<(Route, T)> for RouteIndex<T> {
    fn from_iter<I: IntoIterator<Item = (Route, T)>>(entries: I) -> Self {
        let mut index = Self::default();
        for (route, value) in entries {
            index.insert(route, value);
        }
        index
    }
}

impl<T> fmt::Debug for RouteIndex<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list()
            .entries(self.iter().map(|(route, _)| route.to_string()))
            .finish()
    }
}
