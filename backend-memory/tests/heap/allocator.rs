//! The system's allocator, counted.

#![expect(unsafe_code, reason = "an allocator cannot be written without it")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering};

#[global_allocator]
static ALLOCATOR: Counting = Counting;

static IN_USE: AtomicU64 = AtomicU64::new(0);

thread_local! {
    static ALLOCATIONS: Cell<u64> = const { Cell::new(0) };
}

struct Counting;

/// A block with its header and padding, as in glibc.
fn footprint(layout: Layout) -> u64 {
    (layout.size() as u64 + 8).next_multiple_of(16).max(32)
}

// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        IN_USE.fetch_add(footprint(layout), Ordering::Relaxed);
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        IN_USE.fetch_sub(footprint(layout), Ordering::Relaxed);
        unsafe { System.dealloc(block, layout) }
    }
}

/// Starts a measurement. The result tells by how many bytes the heap has grown since.
pub(crate) fn heap_growth() -> impl Fn() -> u64 {
    let baseline = IN_USE.load(Ordering::Relaxed);
    move || IN_USE.load(Ordering::Relaxed).saturating_sub(baseline)
}

/// How often `work` allocates on this thread.
pub(crate) fn allocations_in(work: impl FnOnce()) -> u64 {
    let before = ALLOCATIONS.get();
    work();
    ALLOCATIONS.get() - before
}
