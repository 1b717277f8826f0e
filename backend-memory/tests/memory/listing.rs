//! Scans.

use std::collections::BTreeSet;

use counterstore_core::{ErrorKind, Op};
use counterstore_memory::DEFAULT_MAX_MEMORY;
use futures_util::FutureExt;

use crate::common::{Engine, ONE_A_MINUTE, subject};

/// The futures of a memory store are always ready, so there is no runtime here.
fn ready<T>(future: impl Future<Output = T>) -> T {
    future.now_or_never().expect("the store had to wait")
}

pub(crate) fn all_keys(store: &impl Engine) -> BTreeSet<String> {
    ready(store.list("")).unwrap().into_iter().collect()
}

pub(crate) fn a_scan_is_paged_and_misses_no_key_while_others_come_and_go<S: Engine>() {
    let (store, _clock) = S::frozen(DEFAULT_MAX_MEMORY);
    assert!((0..4_000).all(|number| store.admits(&subject(number), ONE_A_MINUTE)));
    let mut leaving = (1..4_000).step_by(2);
    let (mut seen, mut cursor) = (BTreeSet::new(), None);
    loop {
        let page = ready(store.scan("m1:", cursor.as_deref())).unwrap();
        assert!(page.keys.len() < 2_000);
        seen.extend(page.keys);
        cursor = page.next;
        if cursor.is_none() {
            break;
        }
        for number in leaving.by_ref().take(500) {
            let key = &subject(number);
            store.run(Op::Delete { key }).unwrap();
            assert!(store.admits(&subject(10_000 + number), ONE_A_MINUTE));
        }
    }
    let mut staying = (0..4_000).step_by(2);
    assert!(staying.all(|number| seen.contains(&subject(number))));
}

pub(crate) fn a_cursor_from_elsewhere_is_refused<S: Engine>() {
    let (store, _clock) = S::frozen(DEFAULT_MAX_MEMORY);
    for cursor in ["", "next", "-1", "64", "99999999999999999999999"] {
        let error = ready(store.scan("", Some(cursor))).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput, "{cursor:?}");
    }
}
