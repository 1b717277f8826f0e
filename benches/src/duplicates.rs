//! The duplicate guard, fingerprinting included.

use std::collections::HashMap;

use counterstore::{DuplicateGuard, Result, Store};

use crate::subjects::name;
use crate::suite::{ALONE, Suite};

const SCOPE: &str = "POST /orders";

/// A guard, and the payload of every request to it.
type Guarded<P> = (DuplicateGuard, P);

pub(crate) fn measure(suite: &mut Suite) {
    for bytes in [1_000, 10_000] {
        suite.case(
            &format!("duplicates/new-{bytes}-bytes"),
            ALONE,
            async |store| Ok((guard(store)?, vec![b'x'; bytes])),
            async |(guard, body): &Guarded<Vec<u8>>, call: usize| {
                Ok(guard
                    .call(SCOPE, &call.to_string(), body)
                    .take()
                    .await?
                    .allowed())
            },
        );
    }
    suite.case(
        "duplicates/repeated",
        ALONE,
        async |store| {
            let (guard, body) = (guard(store)?, vec![b'x'; 1_000]);
            assert!(guard.call(SCOPE, "alice", &body).take().await?.allowed());
            Ok((guard, body))
        },
        async |(guard, body): &Guarded<Vec<u8>>, _| {
            Ok(!guard.call(SCOPE, "alice", body).take().await?.allowed())
        },
    );
    for fields in [10, 100] {
        suite.case(
            &format!("duplicates/new-value-{fields}-fields"),
            ALONE,
            async |store| {
                Ok((
                    guard(store)?,
                    (0..fields).map(|n| (name(n, fields), n)).collect(),
                ))
            },
            async |(guard, value): &Guarded<HashMap<&'static str, usize>>, call: usize| {
                let call = guard.call_with_value(SCOPE, &call.to_string(), value)?;
                Ok(call.take().await?.allowed())
            },
        );
    }
}

fn guard(store: Store) -> Result<DuplicateGuard> {
    DuplicateGuard::builder("orders").rate("1/1h").build(store)
}
