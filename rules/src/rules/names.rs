//! Finding a limit or a plan by its name, whatever its case.

/// The positions of some names, which are kept in lower case and in order.
#[derive(Clone, Debug)]
pub(crate) struct Names(Vec<(String, usize)>);

impl Names {
    pub(super) fn new<'a>(names: impl Iterator<Item = &'a String>) -> Self {
        let mut sorted: Vec<_> = names
            .map(|name| name.to_ascii_lowercase())
            .zip(0..)
            .collect();
        sorted.sort_unstable();
        Self(sorted)
    }

    pub(super) fn position(&self, name: &str) -> Option<usize> {
        let lower = || name.bytes().map(|byte| byte.to_ascii_lowercase());
        let found = self.0.binary_search_by(|(own, _)| own.bytes().cmp(lower()));
        Some(self.0[found.ok()?].1)
    }
}
