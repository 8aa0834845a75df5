//! Collective communication. Each collective checks its arguments and describes itself once, for all three forms.

mod blocks;
mod form;
pub mod movement;
pub mod neighbors;
pub mod reduction;
mod role;
