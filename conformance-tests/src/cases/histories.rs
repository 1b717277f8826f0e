//! Short concurrent histories, each of which some order of its calls must explain.

use super::Need::Able;
use crate::Ability::SecondHandle;
use crate::failure::Check;
use crate::history;
use crate::session::Session;

cases! {
    concurrent_lists_are_linearizable: ATOMIC;
    two_handles_are_linearizable: ATOMIC, Able(SecondHandle);
}

async fn concurrent_lists_are_linearizable(t: Session) -> Check {
    history::check(&[t]).await
}

async fn two_handles_are_linearizable(t: Session) -> Check {
    history::check(&[t.second_handle().await?, t]).await
}
