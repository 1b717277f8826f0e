//! The Lua scripts, each put together from only the parts that a batch needs.
//!
//! Redis runs a script from the top on every call, so a call pays for each function that the
//! script defines, used or not.

use std::ops::{BitOr, BitOrAssign};
use std::sync::OnceLock;

/// A set of things that a script can do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Needs(u16);

impl Needs {
    pub(crate) const WINDOW: Self = Self(1);
    pub(crate) const SLIDING: Self = Self(1 << 1);
    pub(crate) const GCRA: Self = Self(1 << 2);
    pub(crate) const QUOTA: Self = Self(1 << 3);
    pub(crate) const VALUES: Self = Self(1 << 4);
    pub(crate) const HASHES: Self = Self(1 << 5);
    pub(crate) const RECORDS: Self = Self(1 << 6);
    pub(crate) const IDS: Self = Self(1 << 7);
    /// Any lists, where a script without it takes only lists of charges.
    pub(crate) const LISTS: Self = Self(1 << 8);
    const COMBINATIONS: usize = 1 << 9;

    fn any(self, of: Self) -> bool {
        self.0 & of.0 != 0
    }

    /// The source files, in the order in which they build on each other.
    fn parts(self) -> impl Iterator<Item = &'static str> {
        macro_rules! lua {
            ($name:literal) => {
                include_str!(concat!("../lua/", $name, ".lua"))
            };
        }
        let meters = self.any(Self::WINDOW | Self::SLIDING | Self::GCRA | Self::QUOTA);
        let lists = self.any(Self::LISTS);
        let parts = [
            (lua!("prelude"), true),
            (lua!("journal"), true),
            (lua!("header"), meters || self.any(Self::IDS)),
            (lua!("meter"), meters),
            (lua!("arithmetic"), self.any(Self::SLIDING | Self::GCRA)),
            (lua!("window"), self.any(Self::WINDOW)),
            (lua!("sliding"), self.any(Self::SLIDING)),
            (lua!("gcra"), self.any(Self::GCRA)),
            (lua!("quota"), self.any(Self::QUOTA)),
            (lua!("charges"), !lists),
            (lua!("draft"), lists),
            (lua!("counters"), self.any(Self::VALUES | Self::HASHES)),
            (lua!("values"), self.any(Self::VALUES)),
            (lua!("hashes"), self.any(Self::HASHES)),
            (lua!("records"), self.any(Self::RECORDS)),
            (lua!("metered"), lists && meters),
            (lua!("grant"), lists && self.any(Self::QUOTA)),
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
            let source: String = self.parts().collect();
            let digest = redis::Script::new(&source).get_hash().to_owned();
            Script { source, digest }
        })
    }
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
