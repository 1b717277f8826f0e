//! Maps by a store's keys, which hold text that clients choose.

use counterstore_core::driver::KeyHasher;
use indexmap::IndexMap;

pub(crate) type Keyed<K, V> = IndexMap<K, V, KeyHasher>;
