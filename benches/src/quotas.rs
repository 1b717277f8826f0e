//! Prepaid quotas, with a loader that answers at once.

use std::convert::Infallible;

use counterstore::{Allowance, Quota, Result, Store, TimeZone};

use crate::subjects::{USUAL, for_each, name};
use crate::suite::{ALONE, ALONE_AND_CROWDED, Suite};

pub(crate) fn measure(suite: &mut Suite) {
    suite.case(
        "quotas/loaded",
        ALONE_AND_CROWDED,
        loaded,
        async |quota: &Quota, call| Ok(quota.take(name(call, USUAL)).await?.allowed()),
    );
    suite.case(
        "quotas/first-load",
        ALONE_AND_CROWDED,
        loaded,
        async |quota: &Quota, call| Ok(quota.take(&format!("new-{call}")).await?.allowed()),
    );
    suite.case(
        "quotas/top-up-and-reload",
        ALONE,
        loaded,
        async |quota: &Quota, call| {
            quota.invalidate(name(call, USUAL)).await?;
            Ok(quota.take(name(call, USUAL)).await?.allowed())
        },
    );
}

async fn loaded(store: Store) -> Result<Quota> {
    let load = |_, _| async { Ok::<_, Infallible>(Allowance::new(1_000_000)) };
    let quota = Quota::builder("sms")
        .time_zone(TimeZone::UTC)
        .build(store, load)?;
    for_each(USUAL, async |subject| quota.take(subject).await).await?;
    Ok(quota)
}
