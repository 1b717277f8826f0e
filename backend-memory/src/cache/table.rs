//! Records as cells in one moka cache, changed in place under the engine's locks.
//!
//! moka finds a key's cell and, if asked to, picks what to evict. It is given no other say:
//!
//! - Any capacity makes it drop live keys, so it has none unless eviction was asked for.
//! - Its clock cannot be set and stops during a suspend, so it gets no expiry. Each shard queues
//!   its own cells by deadline.
//! - It can lose track of an entry that is inserted over and over, so a cell is inserted once.

use std::collections::BTreeMap;
use std::hash::{self, Hash};
use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use counterstore_core::driver::Change;
use counterstore_core::{UnixMillis, WhenFull};
use moka::Equivalent;
use moka::notification::RemovalCause;
use moka::policy::EvictionPolicy;

use crate::engine::{
    Contents, Engine, Hasher, InPlace, Key, Lock, NEVER, Settings, Size, Stored, Swept, Table,
    Text, allocated,
};

/// A cell, its place in the queue, and moka's entry with its policy data.
const ENTRY_WEIGHT: u64 = 512;

/// How many cells one step of a sweep takes off the queue.
const CELLS_PER_STEP: usize = 64;

type Cache = moka::sync::Cache<Key<Arc<str>>, Arc<Cell>, Hasher>;

/// A key to look up. It has its hash already, and may be in pieces.
struct Wanted<T>(Key<T>);

impl<T: Text> Equivalent<Key<Arc<str>>> for Wanted<T> {
    #[inline]
    fn equivalent(&self, stored: &Key<Arc<str>>) -> bool {
        self.0.hash == stored.hash && self.0.text.is(stored.text.as_bytes())
    }
}

impl<T> Hash for Wanted<T> {
    fn hash<H: hash::Hasher>(&self, state: &mut H) {
        self.0.hash(state);
    }
}

pub(crate) struct Cell {
    key: Key<Arc<str>>,
    /// What moka was told, which it asks only once.
    first_weight: u32,
    /// Taken only under the shard's lock, so never waited for.
    state: Lock<State>,
}

struct State {
    deadline: [u8; 8],
    /// Where the cell is in its queue: at or before its deadline.
    queued_for: UnixMillis,
    contents: Contents,
}

impl State {
    fn deadline(&self) -> UnixMillis {
        UnixMillis::from_ne_bytes(self.deadline)
    }
}

pub(crate) struct Shared {
    cache: Cache,
    /// Cells that moka has dropped and their shards still hold. moka reports them from inside any
    /// call, whose thread may hold a shard's lock and so must not wait for another.
    evicted: Arc<Lock<Vec<Arc<Cell>>>>,
    evictions: AtomicU64,
}

impl Shared {
    pub(super) fn new(settings: &Settings) -> Self {
        let evicted = Arc::new(Lock::new(Vec::new()));
        let mut cache = moka::sync::Cache::builder();
        if settings.when_full == WhenFull::Evict {
            let evicted = Arc::clone(&evicted);
            cache = cache
                .max_capacity(settings.max_memory)
                .weigher(|_, cell: &Arc<Cell>| cell.first_weight)
                // The default policy would drop the new key instead of an old one.
                .eviction_policy(EvictionPolicy::lru())
                .eviction_listener(move |_, cell, cause| {
                    if cause == RemovalCause::Size {
                        evicted.lock().push(cell);
                    }
                });
        }
        Self {
            cache: cache.build_with_hasher(Hasher::default()),
            evicted,
            evictions: AtomicU64::new(0),
        }
    }

    pub(super) fn evictions(&self) -> u64 {
        self.evictions.load(Ordering::Relaxed)
    }
}

pub(crate) struct CacheTable {
    cache: Cache,
    evicts: bool,
    /// The shard's cells, by deadline and address. A cell counts against the budget while here.
    queue: BTreeMap<(UnixMillis, usize), Arc<Cell>>,
}

impl CacheTable {
    fn insert(&mut self, key: Key<&str>, deadline: UnixMillis, contents: Contents) {
        let weight = Self::weight(key.text.len(), contents.view().size());
        let cell = Arc::new(Cell {
            key: Key {
                hash: key.hash,
                text: key.text.into(),
            },
            first_weight: weight.try_into().unwrap_or(u32::MAX),
            state: Lock::new(State {
                deadline: deadline.to_ne_bytes(),
                queued_for: deadline,
                contents,
            }),
        });
        self.queue.insert(place(&cell, deadline), Arc::clone(&cell));
        self.cache.insert(cell.key.clone(), cell);
    }

    /// Takes the cell off the queue, if it is still there, and empties it: moka may hold on to a
    /// removed cell for a while.
    fn retire(&mut self, cell: &Arc<Cell>) -> Option<Contents> {
        let mut state = cell.state.lock();
        self.queue.remove(&place(cell, state.queued_for))?;
        Some(mem::take(&mut state.contents))
    }

    fn remove(&mut self, cell: &Arc<Cell>) -> Option<Contents> {
        // After an eviction, the key may have a newer cell.
        if let Some(newer) = self.cache.remove(&cell.key)
            && !Arc::ptr_eq(&newer, cell)
        {
            self.cache.insert(newer.key.clone(), newer);
        }
        self.retire(cell)
    }

    fn requeue(&mut self, cell: &Arc<Cell>, state: &mut State) {
        self.queue.remove(&place(cell, state.queued_for));
        state.queued_for = state.deadline();
        let place = place(cell, state.queued_for);
        self.queue.insert(place, Arc::clone(cell));
    }

    fn next_due(&self) -> UnixMillis {
        self.queue.keys().next().map_or(NEVER, |&(due, _)| due)
    }
}

fn place(cell: &Arc<Cell>, due: UnixMillis) -> (UnixMillis, usize) {
    (due, Arc::as_ptr(cell).addr())
}

fn weigh(cell: &Cell, contents: &Contents) -> u64 {
    CacheTable::weight(cell.key.text.len(), contents.view().size())
}

impl Table for CacheTable {
    type Shared = Shared;
    type Pin = Option<Arc<Cell>>;

    const MOST_MEMORY: u64 = u64::MAX;

    fn new(shared: &Shared, _: &Hasher) -> Self {
        Self {
            cache: shared.cache.clone(),
            evicts: shared.cache.policy().max_capacity().is_some(),
            queue: BTreeMap::new(),
        }
    }

    fn weight(key_len: usize, size: Size) -> u64 {
        ENTRY_WEIGHT + allocated(2 * size_of::<usize>() + key_len) + size.on_heap()
    }

    fn pin(&self, key: Key<impl Text>) -> Self::Pin {
        self.cache.get(&Wanted(key))
    }

    fn read<R>(
        &self,
        _: Key<&str>,
        pin: &Self::Pin,
        read: impl FnOnce(Option<Stored<'_>>) -> R,
    ) -> R {
        let state = pin.as_ref().map(|cell| cell.state.lock());
        read(state.as_ref().map(|state| Stored {
            deadline: state.deadline(),
            view: state.contents.view(),
        }))
    }

    #[inline(always)]
    fn edit<R>(
        &mut self,
        _: Key<impl Text>,
        pin: &Self::Pin,
        len: usize,
        edit: impl FnOnce(InPlace<'_>) -> Option<R>,
    ) -> Option<R> {
        let state = &mut *pin.as_ref()?.state.lock();
        let Contents::Value(value) = &mut state.contents else {
            return None;
        };
        let (value, []) = value.split_at_mut_checked(len)? else {
            return None;
        };
        let deadline = &mut state.deadline;
        edit(InPlace { deadline, value })
    }

    fn write(&mut self, key: Key<&str>, pin: &Self::Pin, change: &Change<'_>) {
        let Some(head) = &change.head else {
            if let Some(cell) = pin {
                self.remove(cell);
            }
            return;
        };
        let deadline = head.expires_at.unwrap_or(NEVER);
        let Some(cell) = pin else {
            let mut contents = Contents::default();
            contents.update(&head.body, change);
            return self.insert(key, deadline, contents);
        };

        let mut state = cell.state.lock();
        state.deadline = deadline.to_ne_bytes();
        let contents = &mut state.contents;
        contents.update(&head.body, change);
        if self.evicts && weigh(cell, contents) != u64::from(cell.first_weight) {
            drop(state);
            if let Some(contents) = self.remove(cell) {
                self.insert(key, deadline, contents);
            }
        } else if deadline < state.queued_for {
            self.requeue(cell, &mut state);
        }
    }

    fn sweep(&mut self, cutoff: UnixMillis) -> Swept {
        let mut freed = 0;
        for _ in 0..CELLS_PER_STEP {
            let first = self.queue.first_key_value();
            let Some((_, cell)) = first.filter(|&(&(due, _), _)| due <= cutoff) else {
                break;
            };
            let cell = Arc::clone(cell);
            let mut state = cell.state.lock();
            if cutoff < state.deadline() {
                self.requeue(&cell, &mut state);
            } else {
                drop(state);
                freed += self.remove(&cell).map_or(0, |old| weigh(&cell, &old));
            }
        }
        let next_due = self.next_due();
        Swept { freed, next_due }
    }

    fn for_each(&self, mut visit: impl FnMut(&[u8], UnixMillis)) {
        for cell in self.queue.values() {
            visit(cell.key.text.as_bytes(), cell.state.lock().deadline());
        }
    }

    fn maintain(engine: &Engine<Self>) {
        let shared = engine.shared();
        shared.cache.run_pending_tasks();
        let evicted = mem::take(&mut *shared.evicted.lock());
        for cell in evicted {
            engine.discard(&cell.key.text, |table, now| {
                let Some(contents) = table.retire(&cell) else {
                    return 0;
                };
                let was_live = now < cell.state.lock().deadline();
                shared
                    .evictions
                    .fetch_add(was_live.into(), Ordering::Relaxed);
                weigh(&cell, &contents)
            });
        }
    }
}
