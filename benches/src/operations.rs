//! The five headline operations, and reading a key.

use std::time::Duration;

use counterstore::bounds::MAX_COUNT;
use counterstore::{Decrement, Expiry, Result, Store};

use crate::subjects::{AN_HOUR, USUAL, for_each, name};
use crate::suite::{ALONE_AND_CROWDED, Suite};

pub(crate) fn measure(suite: &mut Suite) {
    suite.case(
        "operations/incr_with_ttl",
        ALONE_AND_CROWDED,
        counters,
        async |store: &Store, call| {
            Ok(store
                .incr_with_ttl(name(call, USUAL), 1, AN_HOUR)
                .await?
                .value
                > 0)
        },
    );
    suite.case(
        "operations/incr_with_ttl-one-key",
        ALONE_AND_CROWDED,
        counters,
        async |store: &Store, _| Ok(store.incr_with_ttl("hot", 1, AN_HOUR).await?.value > 0),
    );
    suite.case(
        "operations/set_nx_ex-wins",
        ALONE_AND_CROWDED,
        counters,
        async |store: &Store, call| {
            // Every key is new, so they have to expire as fast as they come.
            let soon = Expiry::After(Duration::from_millis(100));
            store.set_nx_ex(&format!("lock-{call}"), b"1", soon).await
        },
    );
    suite.case(
        "operations/set_nx_ex-loses",
        ALONE_AND_CROWDED,
        counters,
        async |store: &Store, call| Ok(!store.set_nx_ex(name(call, USUAL), b"1", AN_HOUR).await?),
    );
    suite.case(
        "operations/hash_incr",
        ALONE_AND_CROWDED,
        hashes,
        async |store: &Store, call| {
            Ok(store
                .hash_incr(name(call, USUAL), "calls", 1, AN_HOUR)
                .await?
                > 1)
        },
    );
    suite.case(
        "operations/hash_put",
        ALONE_AND_CROWDED,
        hashes,
        async |store: &Store, call: usize| {
            let value = call.to_le_bytes();
            Ok(!store
                .hash_put(name(call, USUAL), "calls", &value, AN_HOUR)
                .await?)
        },
    );
    suite.case(
        "operations/check_and_decrement",
        ALONE_AND_CROWDED,
        counters,
        async |store: &Store, call| {
            let decrement = store.check_and_decrement(name(call, USUAL), 1).await?;
            Ok(matches!(decrement, Decrement::Taken { .. }))
        },
    );
    suite.case(
        "operations/get",
        ALONE_AND_CROWDED,
        counters,
        async |store: &Store, call| Ok(store.get(name(call, USUAL)).await?.is_some()),
    );
}

async fn counters(store: Store) -> Result<Store> {
    let plenty = (MAX_COUNT / 1_000_000) as i64;
    for_each(USUAL, async |key| {
        store.incr_with_ttl(key, plenty, AN_HOUR).await
    })
    .await?;
    Ok(store)
}

async fn hashes(store: Store) -> Result<Store> {
    for_each(USUAL, async |key| {
        store.hash_incr(key, "calls", 1, AN_HOUR).await
    })
    .await?;
    Ok(store)
}
