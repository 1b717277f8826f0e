//! Work on a whole store: listing, export and import.

use std::io;

use counterstore::transfer::{Export, Import};
use counterstore::{Result, Store};

use crate::subjects::{AN_HOUR, USUAL, for_each};
use crate::suite::{ALONE, Suite};

struct Filled {
    store: Store,
    keys: usize,
}

/// Two exports of the same keys with other values, so that each import in turn changes them all.
type Exports = [Vec<u8>; 2];

pub(crate) fn measure(suite: &mut Suite) {
    for keys in [USUAL, 10 * USUAL] {
        let filled = async |store| Filled::new(store, keys).await;
        suite.case(
            &format!("bulk/list-all-{keys}-keys"),
            ALONE,
            filled,
            async |Filled { store, keys }: &Filled, _| Ok(store.list("").await?.len() == *keys),
        );
        suite.case(
            &format!("bulk/list-100-of-{keys}-keys"),
            ALONE,
            filled,
            async |Filled { store, .. }: &Filled, _| {
                Ok(store.list("user-00001").await?.len() == 100)
            },
        );
        suite.case(
            &format!("bulk/export-{keys}-keys"),
            ALONE,
            filled,
            async |Filled { store, keys }: &Filled, _| {
                let exported = Export::new(store.clone()).write_to(io::sink()).await?;
                // A scan may repeat a key, which is then written twice.
                Ok(exported.records >= *keys as u64)
            },
        );
        suite.case(
            &format!("bulk/import-{keys}-keys"),
            ALONE,
            async |store| {
                let source = counterstore::open("memory://?engine=sharded").await?;
                let exports = [export(&source, keys).await?, export(&source, keys).await?];
                Ok((Filled::new(store, keys).await?, exports))
            },
            async |(Filled { store, keys }, exports): &(Filled, Exports), call: usize| {
                let import = Import::new(store.clone()).overwrite(true);
                let imported = import.read_from(&exports[call % 2][..]).await;
                Ok(imported.expect("the import succeeds").stored == *keys as u64)
            },
        );
    }
}

impl Filled {
    /// Adds one to each of `keys` counters.
    async fn new(store: Store, keys: usize) -> Result<Self> {
        for_each(keys, async |key| store.incr_with_ttl(key, 1, AN_HOUR).await).await?;
        Ok(Self { store, keys })
    }
}

async fn export(source: &Store, keys: usize) -> Result<Vec<u8>> {
    let (mut lines, filled) = (Vec::new(), Filled::new(source.clone(), keys).await?);
    Export::new(filled.store).write_to(&mut lines).await?;
    Ok(lines)
}
