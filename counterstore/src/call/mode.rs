//! What a call wants of the store.

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    Take,
    /// Take even what does not fit.
    Force,
    /// Answer as a take would, but write nothing and load no quota.
    Rehearse,
    /// Answer as a take would, write nothing, and give the figures from before the charge.
    Peek,
}

impl Mode {
    #[inline]
    pub(super) fn writes(self) -> bool {
        matches!(self, Self::Take | Self::Force)
    }

    /// Whether each round of charges is for the cost. A peek first reads, with a cost of nothing.
    #[inline]
    pub(super) fn rounds(self) -> &'static [bool] {
        match self {
            Self::Peek => &[false, true],
            _ => &[true],
        }
    }
}
