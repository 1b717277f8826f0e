//! What passes between the client and the scripts.
//!
//! A caller packs its own [list](PackedList) and decodes its own [reply](PackedReply). The link,
//! which all callers share, only joins lists into a [`Batch`] and deals out the [`Replies`].

mod batch;
mod item;
mod list;
mod replies;
mod reply;
mod steps;

pub(crate) use batch::Batch;
pub(crate) use list::PackedList;
pub(crate) use replies::Replies;
pub(crate) use reply::PackedReply;
