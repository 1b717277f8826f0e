//! A lock for work that usually takes a few dozen nanoseconds.

use std::time::Duration;
use std::{hint, thread};

use spin::mutex::{SpinMutex, SpinMutexGuard};

pub(crate) type Guard<'a, T> = SpinMutexGuard<'a, T>;

/// A mutex that keeps no list of waiters, so that unlocking is a plain store.
///
/// A waiter spins, then yields, then naps, so a holder that is slow or has lost its processor
/// costs the others little.
pub(crate) struct Lock<T>(SpinMutex<T>);

/// Each look at the lock takes its cache line from the holder, so even the first pause is long.
const SPINS: [u32; 6] = [16, 32, 64, 128, 128, 128];
const YIELDS: usize = 8;
const NAP: Duration = Duration::from_micros(50);

impl<T> Lock<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(SpinMutex::new(value))
    }

    #[inline(always)]
    pub(crate) fn lock(&self) -> Guard<'_, T> {
        self.0.try_lock().unwrap_or_else(|| self.wait())
    }

    #[cold]
    fn wait(&self) -> Guard<'_, T> {
        let mut round = 0;
        loop {
            match SPINS.get(round) {
                Some(&spins) => (0..spins).for_each(|_| hint::spin_loop()),
                None if round < SPINS.len() + YIELDS => thread::yield_now(),
                None => thread::sleep(NAP),
            }
            if !self.0.is_locked()
                && let Some(guard) = self.0.try_lock()
            {
                return guard;
            }
            round += 1;
        }
    }
}
