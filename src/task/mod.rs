//! Functions that a server runs for its clients. This module needs the feature `serde`.
//!
//! ```
//! use rankwire::task::{Client, Server};
//!
//! const ADD: u32 = 1;
//!
//! # let address = format!("unix:@rankwire-task-example-{}", std::process::id());
//! let world = rankwire::init()?;
//! let listener = world.listen(&address)?;
//! std::thread::spawn(move || {
//!     Server::new().function(ADD, |(a, b): (u8, u8)| a.checked_add(b).ok_or("overflow")).serve(&listener)
//! });
//!
//! // In another program:
//! let world = rankwire::init()?;
//! let client = Client::new(world.connect(&address)?)?;
//! assert_eq!(client.call::<u8>(ADD, 0, &(2, 3))?, 5);
//! let task = client.submit(ADD, 0, &(200, 100))?;
//! assert!(client.wait::<u8>(task).is_err());
//! # Ok::<(), rankwire::Error>(())
//! ```

mod client;
mod dispatch;
mod queue;
mod server;
mod wire;

pub use client::{Client, TaskId};
pub use server::Server;

/// No lock here is held while the program's own code runs, so poison adds nothing.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
