//! Requests that reach the limits before their router has chosen a route.

/// Marks a request whose [`RouteTemplate`](crate::RouteTemplate) is only a guess, and whose slashes
/// may still be tidied. An adapter puts it in the request's extensions.
///
/// A rule then covers the request if it might be on the rule's route, and an `except` only if its
/// path, the guess and the routes that the rules name for that path agree.
#[derive(Clone, Copy, Debug)]
pub struct Unrouted;

impl Unrouted {
    /// What tidying may make of `path`: its repeated slashes merged, and then that with its last
    /// slash added or removed.
    pub fn tidied(path: &str) -> [String; 2] {
        let segments = path.split('/').filter(|segment| !segment.is_empty());
        let bare: String = segments.flat_map(|segment| ["/", segment]).collect();
        let slashed = format!("{bare}/");
        if path.ends_with('/') {
            [slashed, bare]
        } else {
            [bare, slashed]
        }
    }
}
