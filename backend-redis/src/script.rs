//! The Lua scripts, each put together from only the parts that a batch needs.
//!
//! Redis runs a script from the top on every call, so a call pays for each function that the
//! script defines, used or not.

use std::ops::{BitOr, BitOrAssign};
use std::sync::OnceLock;

macro_rules! lua {
    ($name:literal) => {
        include_str!(concat!("../lua/", $name, ".lua"))
    };
}

/// Each `--#include` line with the block that takes its place.
macro_rules! blocks {
    ($($name:literal),+) => {
        [$((concat!("--#include ", $name, ".lua"), lua!($name))),+]
    };
}

/// A set of things that a script can do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Needs(u16);

impl Needs {
    pub(crate) const METERS: Self = Self(1);
    pub(crate) const SLIDING: Self = Self(1 << 1);
    pub(crate) const GCRA: Self = Self(1 << 2);
    pub(crate) const REFUNDS: Self = Self(1 << 3);
    pub(crate) const VALUES: Self = Self(1 << 4);
    pub(crate) const HASHES: Self = Self(1 << 5);
    pub(crate) const RECORDS: Self = Self(1 << 6);
    pub(crate) const IDS: Self = Self(1 << 7);
    pub(crate) const GRANTS: Self = Self(1 << 8);
    /// Taking back a list's writes.
    pub(crate) const UNDO: Self = Self(1 << 9);
    /// Any lists, where a script without it takes only lists of charges.
    pub(crate) const LISTS: Self = Self(1 << 10);
    const COMBINATIONS: usize = 1 << 11;

    fn any(self, of: Self) -> bool {
        self.0 & of.0 != 0
    }

    /// The source files, in the order in which they build on each other.
    fn parts(self) -> impl Iterator<Item = &'static str> {
        let (meters, lists) = (self.any(Self::METERS), self.any(Self::LISTS));
        let parts = [
            (lua!("prelude"), true),
            (lua!("journal"), self.any(Self::UNDO | Self::LISTS)),
            (lua!("meter"), meters),
            (lua!("arithmetic"), self.any(Self::SLIDING | Self::GCRA)),
            (lua!("levels"), self.any(Self::GCRA)),
            (lua!("charges"), !lists),
            (lua!("header"), lists && self.any(Self::METERS | Self::IDS)),
            (lua!("draft"), lists),
            (lua!("counters"), self.any(Self::VALUES | Self::HASHES)),
            (lua!("values"), self.any(Self::VALUES)),
            (lua!("hashes"), self.any(Self::HASHES)),
            (lua!("records"), self.any(Self::RECORDS)),
            (lua!("metered"), lists && meters),
            (lua!("refund"), self.any(Self::REFUNDS)),
            (lua!("grant"), self.any(Self::GRANTS)),
            (lua!("replay"), self.any(Self::IDS)),
            (lua!("lists"), lists),
        ];
        parts
            .into_iter()
            .filter_map(|(source, needed)| needed.then_some(source))
    }

    pub(crate) fn script(self) -> &'static Script {
        static SCRIPTS: [OnceLock<Script>; Needs::COMBINATIONS] =
            [const { OnceLock::new() }; Needs::COMBINATIONS];
        SCRIPTS[usize::from(self.0)].get_or_init(|| {
            let source = paste_blocks(self.parts().collect());
            let digest = redis::Script::new(&source).get_hash().to_owned();
            Script { source, digest }
        })
    }
}

/// A block comes before those that it includes.
fn paste_blocks(source: String) -> String {
    let blocks = blocks![
        "unpack_meter",
        "gauge",
        "gauges/window",
        "gauges/sliding",
        "gauges/gcra",
        "gauges/quota"
    ];
    blocks
        .iter()
        .fold(source, |source, (line, block)| source.replace(line, block))
}

impl BitOr for Needs {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for Needs {
    fn bitor_assign(&mut self, other: Self) {
        *self = *self | other;
    }
}

pub(crate) struct Script {
    pub(crate) source: String,
    pub(crate) digest: String,
}
