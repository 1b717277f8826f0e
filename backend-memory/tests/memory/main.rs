//! The conformance suite on both stores, and what only a store in memory has to show.

#[path = "../common/mod.rs"]
mod common;

mod bound;
mod charging;
mod eviction;
mod layout;
mod lifetime;
mod listing;
mod time;

use std::process::ExitCode;
use std::sync::Arc;

use counterstore_conformance::{Ability, Fixture, Setup, Store, Suite};
use counterstore_core::{ManualClock, async_trait};
use counterstore_memory::{DEFAULT_MAX_MEMORY, MokaStore, ShardedStore};

use common::{Engine, on_both, trial};

/// Room for a few hundred keys in moka, and a few thousand in the sharded table.
const SMALL: u64 = 200_000;

struct InMemory<S> {
    sweep: fn(&S),
}

fn open<S: Engine>(max_memory: u64, clock: ManualClock) -> Setup<(Store, Arc<S>)> {
    let store = Arc::new(S::open(max_memory, Arc::new(clock))?);
    Ok((store.clone(), store))
}

#[async_trait]
impl<S: Engine> Fixture for InMemory<S> {
    type Site = Arc<S>;

    async fn open(&self, clock: ManualClock) -> Setup<(Store, Arc<S>)> {
        open(DEFAULT_MAX_MEMORY, clock)
    }

    async fn open_small(&self, clock: ManualClock) -> Setup<(Store, Arc<S>)> {
        open(SMALL, clock)
    }

    async fn sweep(&self, store: &Arc<S>) -> Setup {
        (self.sweep)(store);
        Ok(())
    }

    fn abilities(&self) -> &[Ability] {
        &[Ability::FillUp, Ability::Sweep]
    }
}

macro_rules! on_moka {
    ($($test:path),* $(,)?) => {
        [$(trial::<MokaStore>(stringify!($test), $test)),*]
    };
}

fn main() -> ExitCode {
    Suite::new()
        .trials(on_both![
            bound::a_flood_of_new_keys_leaves_existing_limits_enforced,
            bound::a_flood_at_the_bound_starts_no_sweeps,
            bound::a_full_store_serves_known_subjects_whose_short_window_has_ended,
            bound::a_short_window_keeps_its_room_wherever_its_sibling_is_in_the_call,
            bound::a_full_store_recovers_as_keys_expire,
            bound::a_full_store_frees_exactly_the_keys_that_expired,
            bound::a_full_store_still_refunds_and_lets_counters_grow,
            bound::a_list_that_does_not_fit_changes_nothing,
            bound::racing_threads_never_pass_the_bound,
            bound::a_bound_too_small_to_use_is_refused,
            charging::a_charge_does_what_a_list_does,
            charging::charges_and_lists_racing_admit_exactly_the_limit,
            lifetime::background_work_ends_with_the_store,
            lifetime::the_sweeper_frees_expired_keys_and_no_others,
            layout::every_size_of_record_survives_its_neighbours_coming_and_going,
            listing::a_scan_is_paged_and_misses_no_key_while_others_come_and_go,
            listing::a_cursor_from_elsewhere_is_refused,
            time::time_never_runs_backwards_for_a_key,
        ])
        .trials(on_moka![
            eviction::the_least_recently_used_keys_go_and_are_counted,
            eviction::expired_keys_go_before_live_ones,
            eviction::a_growing_hash_evicts_others_until_it_alone_is_too_large,
            eviction::racing_threads_leave_the_store_within_its_bound,
        ])
        .fixture(
            "moka",
            InMemory {
                sweep: MokaStore::sweep,
            },
        )
        .fixture(
            "sharded",
            InMemory {
                sweep: ShardedStore::sweep,
            },
        )
        .run()
}
