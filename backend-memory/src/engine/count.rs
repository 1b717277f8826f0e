//! How many keys a call has, as a type.
//!
//! Most calls have a few. Told how many, the compiler drops their loops and keeps their state on
//! the stack, which saves a third of a charge. The code is the same for any number.

pub(super) trait Count: Copy {
    /// One `V` for each key.
    type Each<V>: AsRef<[V]> + AsMut<[V]>;

    fn each<V>(self, make: impl FnMut(usize) -> V) -> Self::Each<V>;
}

#[derive(Clone, Copy)]
pub(super) struct Exactly<const N: usize>;

// Spelled out, since `array::from_fn` would call `make` through a function of its own.
macro_rules! exactly {
    ($($count:literal: [$($position:literal),*]),*) => {$(
        impl Count for Exactly<$count> {
            type Each<V> = [V; $count];

            #[inline]
            fn each<V>(self, mut make: impl FnMut(usize) -> V) -> [V; $count] {
                [$(make($position)),*]
            }
        }
    )*};
}
exactly!(1: [0], 2: [0, 1], 3: [0, 1, 2], 4: [0, 1, 2, 3]);

impl Count for usize {
    type Each<V> = Vec<V>;

    #[inline]
    fn each<V>(self, make: impl FnMut(usize) -> V) -> Self::Each<V> {
        (0..self).map(make).collect()
    }
}
