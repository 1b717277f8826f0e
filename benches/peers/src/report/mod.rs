//! The results, for people.

mod chart;
mod table;

pub use chart::chart;
pub use table::table;
