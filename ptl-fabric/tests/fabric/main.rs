//! Tests of the component `fabric`. Those with a provider send only on loopback.

#[cfg(feature = "fabric")]
mod providers;
