//! The Lua scripts.
//!
//! Redis runs a script from the top on every call, so a call pays for each function that the
//! script defines, used or not. Hence there are three lesser scripts beside the whole.

use std::sync::LazyLock;

macro_rules! lua {
    ($($name:literal),+) => {
        concat!($(include_str!(concat!("../lua/", $name, ".lua"))),+)
    };
}

const PRELUDE: &str = lua!("prelude");
const DRAFT: &str = lua!("draft");
const PLAIN: &str = lua!(
    "plain/shared",
    "plain/values",
    "plain/hashes",
    "plain/records"
);
const WINDOWS: &str = lua!("meters/shared", "meters/window");
const METERS: &str = lua!(
    "meters/arithmetic",
    "meters/sliding",
    "meters/gcra",
    "meters/quota",
    "meters/lockout",
    "meters/log",
    "meters/rolling",
    "meters/in_flight"
);
const REFUNDS: &str = lua!("meters/refund");
const CLOSING: &str = lua!("lists");

/// A script, named for the operations that it can run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Script {
    Plain,
    /// Charges and refunds on fixed windows.
    Windows,
    Meters,
    Everything,
}

pub(crate) struct Source {
    pub(crate) text: String,
    pub(crate) digest: String,
}

/// Lua searches all of a function's shared locals each time that a closure captures one. Nesting
/// has that done once for those of `outer`.
fn within(outer: &str, inner: &str) -> String {
    format!("{outer}return (function()\n{inner}end)()\n")
}

impl Script {
    /// The script that runs the operations of both.
    pub(crate) fn and(self, other: Self) -> Self {
        match (self == Self::Plain) == (other == Self::Plain) {
            true => self.max(other),
            false => Self::Everything,
        }
    }

    pub(crate) fn source(self) -> &'static Source {
        static SOURCES: LazyLock<[Source; 4]> = LazyLock::new(|| {
            let middles: [&[&str]; 4] = [
                &[PLAIN],
                &[WINDOWS, REFUNDS],
                &[WINDOWS, METERS, REFUNDS],
                &[PLAIN, WINDOWS, METERS, REFUNDS],
            ];
            middles.map(|middle| {
                let text = within(PRELUDE, &within(DRAFT, &(middle.concat() + CLOSING)));
                let digest = redis::Script::new(&text).get_hash().to_owned();
                Source { text, digest }
            })
        });
        &SOURCES[self as usize]
    }
}
