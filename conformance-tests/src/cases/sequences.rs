//! Random sequences against the model. A failure names the sentence of the call that differed.

use crate::failure::Check;
use crate::sequence::{Focus, check};
use crate::session::Session;

cases! {
    values_match_the_model: INCR;
    hashes_match_the_model: HASH_INCR;
    fixed_windows_match_the_model: CHARGE;
    sliding_windows_match_the_model: SLIDING;
    gcra_matches_the_model: GCRA;
    quotas_match_the_model: QUOTA;
    mixed_operations_match_the_model: WRONG_TYPE;
}

async fn values_match_the_model(t: Session) -> Check {
    check(t, Focus::Values).await
}

async fn hashes_match_the_model(t: Session) -> Check {
    check(t, Focus::Hashes).await
}

async fn fixed_windows_match_the_model(t: Session) -> Check {
    check(t, Focus::Windows).await
}

async fn sliding_windows_match_the_model(t: Session) -> Check {
    check(t, Focus::Sliding).await
}

async fn gcra_matches_the_model(t: Session) -> Check {
    check(t, Focus::Gcra).await
}

async fn quotas_match_the_model(t: Session) -> Check {
    check(t, Focus::Quotas).await
}

async fn mixed_operations_match_the_model(t: Session) -> Check {
    check(t, Focus::Everything).await
}
