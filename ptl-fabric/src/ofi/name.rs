//! The names of endpoints.

use rankwire_ptl::Error;

pub(super) const MAX_NAME: usize = 256;

/// A peer's name for its endpoint, aligned, and with zeros after it: libfabric takes no length.
pub(super) fn padded(name: &[u8]) -> Result<[u64; MAX_NAME / 8 + 1], Error> {
    if name.is_empty() || name.len() > MAX_NAME {
        return Err(Error::new(format!("the peer's endpoint has a name of {} bytes", name.len())));
    }
    let byte = |at: usize| name.get(at).copied().unwrap_or(0);
    Ok(std::array::from_fn(|word| u64::from_ne_bytes(std::array::from_fn(|at| byte(8 * word + at)))))
}
