//! Hashes of 10 and of 10,000 fields. A write should cost the same in both.

use counterstore::Store;

use crate::subjects::{AN_HOUR, for_each, name};
use crate::suite::{ALONE, Suite};

const KEY: &str = "hash";

struct Hash {
    store: Store,
    fields: usize,
}

pub(crate) fn measure(suite: &mut Suite) {
    for fields in [10, 10_000] {
        let filled = async |store: Store| {
            for_each(fields, async |field| {
                store.hash_incr(KEY, field, 1, AN_HOUR).await
            })
            .await?;
            Ok(Hash { store, fields })
        };
        suite.case(
            &format!("hashes/incr-{fields}-fields"),
            ALONE,
            filled,
            async |Hash { store, fields }: &Hash, call| {
                Ok(store
                    .hash_incr(KEY, name(call, *fields), 1, AN_HOUR)
                    .await?
                    > 1)
            },
        );
        suite.case(
            &format!("hashes/put-{fields}-fields"),
            ALONE,
            filled,
            async |Hash { store, fields }: &Hash, call: usize| {
                let value = call.to_le_bytes();
                Ok(!store
                    .hash_put(KEY, name(call, *fields), &value, AN_HOUR)
                    .await?)
            },
        );
        suite.case(
            &format!("hashes/get_all-{fields}-fields"),
            ALONE,
            filled,
            async |Hash { store, fields }: &Hash, _| {
                Ok(store.hash_get_all(KEY).await?.len() == *fields)
            },
        );
    }
}
