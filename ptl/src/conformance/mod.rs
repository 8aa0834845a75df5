//! The tests that every transport passes, and the rig that they run on.
//!
//! [`conformance_suite!`](crate::conformance_suite) makes a module with one test for each case:
//!
//! ```text
//! conformance_suite!(loopback, Setup::new(Tcp).set("sndbuf", "64KiB"));
//! conformance_suite!(
//!     #[ignore = "needs two RDMA devices"]
//!     two_devices,
//!     Setup::new(Ud).set_side(0, "device", "rxe0").set_side(1, "device", "rxe1")
//! );
//! ```
//!
//! All modules live in the test's process. The [`Rig`] sleeps on their descriptors whenever nothing
//! moves, so a missed wake-up fails any case, and its [`Recorder`] checks the contract on each report.

pub mod frames;
pub mod links;
pub mod loans;
pub mod memory;
mod recorder;
mod rig;
mod sandbox;
mod setup;
pub mod sleep;

pub use recorder::{Frame, Recorder};
pub use rig::{Node, Rig};
#[doc(hidden)]
pub use sandbox::deny_calls;
pub use setup::Setup;

/// Makes the module `$name`, with a test for each case on the [`Setup`](crate::conformance::Setup)
/// that `$setup` gives. An attribute, such as `#[ignore]`, goes on every test.
#[macro_export]
macro_rules! conformance_suite {
    ($(#[$attribute:meta])* $name:ident, $setup:expr $(,)?) => {
        $crate::conformance_suite! {
            @cases [$(#[$attribute])*] $name, $setup,
            links::a_link_is_made_only_on_demand
            links::both_ends_may_dial_at_once
            links::a_wrong_secret_is_refused
            links::dialling_a_dropped_peer_fails
            links::a_malformed_address_is_an_error
            links::frames_precede_the_failure_after_a_disconnect
            links::frames_precede_the_failure_after_a_drop
            links::many_peers_reach_one
            links::slots_are_reused_and_no_descriptor_leaks
            frames::every_size_arrives_in_order_both_ways
            frames::held_frames_leave_on_flush_poll_or_a_plain_send
            frames::a_frame_that_is_gone_needs_no_more_calls
            frames::a_full_link_is_busy_and_loses_nothing
            frames::a_sink_that_has_enough_misses_nothing
            loans::lent_frames_keep_their_order_and_come_back
            loans::loans_come_back_when_the_link_fails
            loans::loans_come_back_after_a_disconnect
            loans::placements_land_whole_and_in_order
            loans::placements_end_with_their_link
            sleep::an_idle_module_sleeps
            sleep::a_dial_wakes_the_sleeper
            sleep::a_frame_wakes_the_sleeper
            sleep::room_wakes_the_sleeper
            sleep::a_failure_wakes_the_sleeper
            sleep::two_threads_miss_no_wake_up
            memory::reads_and_writes_move_the_right_bytes
            memory::many_reads_may_be_under_way
            memory::bad_keys_and_ranges_are_errors
            memory::a_transfer_ends_with_its_link
        }
    };
    (@cases $attributes:tt $name:ident, $setup:expr, $($area:ident::$case:ident)*) => {
        mod $name {
            #[allow(unused_imports)]
            use super::*;

            $($crate::conformance_suite! { @case $attributes $setup, $area::$case })*
        }
    };
    (@case [$(#[$attribute:meta])*] $setup:expr, $area:ident::$case:ident) => {
        #[test]
        $(#[$attribute])*
        fn $case() {
            $crate::conformance::$area::$case(&$setup.in_test(concat!(module_path!(), "::", stringify!($case))));
        }
    };
}
