//! Cases on the memory domain. Rank 1 opens its memory, and rank 0 uses the key.
//!
//! Buffers are declared before the rig, so that they outlive its modules also in a panic.

use super::rig::slot;
use super::{Frame, Rig, Setup};
use crate::{Access, Error, MemoryDomain, Region, RemoteKey, Token, Transfer};

const LEN: usize = (3 << 20) + 5;

/// A linked pair, if its modules have a domain that serves large messages.
fn pair(setup: &Setup) -> Option<Rig> {
    let mut rig = Rig::pair(setup);
    rig.exchange(0, 1);
    let serves = rig[1].module().domain().is_some_and(|domain| domain.serves(slot(0), LEN));
    assert!(serves || !setup.has_domain, "there is no memory domain that serves {LEN} bytes");
    serves.then_some(rig)
}

fn domain(rig: &mut Rig, rank: usize) -> &mut dyn MemoryDomain {
    rig[rank].module().domain().expect("both ends have a domain")
}

/// # Safety
/// The memory stays valid until it is deregistered or the rig is dropped.
unsafe fn share(rig: &mut Rig, start: *mut u8, len: usize, access: Access) -> (Region, Vec<u8>, RemoteKey) {
    // SAFETY: the caller's promise.
    let region = unsafe { domain(rig, 1).register(start, len, access) }.expect("memory can be registered");
    let mut packed = vec![7];
    domain(rig, 1).pack_key(region, slot(0), &mut packed);
    assert!(packed.remove(0) == 7 && packed.len() <= 128, "a key is appended, and is at most 128 bytes");
    let key = domain(rig, 0).unpack_key(slot(1), &packed).expect("a true key unpacks");
    (region, packed, key)
}

#[derive(Clone, Copy)]
enum Way {
    Read,
    Write,
}

/// Starts a transfer, and gives its token unless it is done.
///
/// # Safety
/// `local` is left alone until the token returns or the rig is dropped.
unsafe fn start(
    rig: &mut Rig,
    way: Way,
    key: RemoteKey,
    at: usize,
    local: &mut [u8],
) -> Result<Option<Token>, Error> {
    let (token, start, len) = (rig[0].sink.token(), local.as_mut_ptr(), local.len());
    // SAFETY: the caller's promise.
    let transfer = unsafe {
        match way {
            Way::Read => domain(rig, 0).read(key, at, start, len, token),
            Way::Write => domain(rig, 0).write(key, at, start, len, token),
        }
    };
    let token = (transfer? == Transfer::Started).then_some(token);
    Ok(token.inspect(|token| rig[0].sink.expect_return(*token, Vec::new())))
}

fn transfer(rig: &mut Rig, way: Way, key: RemoteKey, at: usize, local: &mut [u8]) -> Result<(), Error> {
    // SAFETY: this waits for the token. If that panics, the module is not called again but to drop it.
    if unsafe { start(rig, way, key, at, local) }?.is_none() {
        return Ok(());
    }
    rig.until("the transfer ends", |rig| rig[0].sink.outstanding() == 0);
    rig[0].sink.returns.pop().expect("the token returned").1
}

/// Reads and writes at odd offsets and lengths touch just their range.
pub fn reads_and_writes_move_the_right_bytes(setup: &Setup) {
    let mut remote = Frame::numbered(1, LEN).payload;
    let mut model = remote.clone();
    let Some(mut rig) = pair(setup) else { return };
    // SAFETY: `remote` outlives the rig.
    let (region, _, key) = unsafe { share(&mut rig, remote.as_mut_ptr(), LEN, Access::ReadWrite) };
    for (at, len) in [(0, LEN), (0, 0), (1, 1), (4095, 4098), (LEN - 70_001, 70_001), (13, 1 << 20)] {
        let mut local = vec![0xaa; len + 2];
        transfer(&mut rig, Way::Read, key, at, &mut local[1..=len]).unwrap();
        assert!(local[1..=len] == model[at..at + len], "a read of {len} bytes at {at}");
        assert_eq!((local[0], local[len + 1]), (0xaa, 0xaa));
        let mut local = Frame::numbered(at + len, len).payload;
        transfer(&mut rig, Way::Write, key, at, &mut local).unwrap();
        model[at..at + len].copy_from_slice(&local);
        assert!(*std::hint::black_box(&remote) == model, "a write of {len} bytes at {at}");
    }
    domain(&mut rig, 0).release_key(key);
    domain(&mut rig, 1).deregister(region);
    rig.exchange(0, 1);
}

/// Far more reads than a queue holds are all taken, and frames pass meanwhile.
pub fn many_reads_may_be_under_way(setup: &Setup) {
    const PIECE: usize = 2500;
    let (mut remote, mut local) = (Frame::numbered(2, LEN).payload, vec![0; LEN]);
    let Some(mut rig) = pair(setup) else { return };
    // SAFETY: `remote` outlives the rig.
    let (_, _, key) = unsafe { share(&mut rig, remote.as_mut_ptr(), LEN, Access::Read) };
    for (index, piece) in local.chunks_mut(PIECE).enumerate() {
        // SAFETY: `local` outlives the rig, and is read only when all loans have ended.
        unsafe { start(&mut rig, Way::Read, key, index * PIECE, piece) }.unwrap();
    }
    rig.exchange(0, 1);
    rig.until("the reads end", |rig| rig[0].sink.outstanding() == 0);
    assert!(rig[0].sink.returns.iter().all(|(_, result)| result.is_ok()));
    assert!(local == remote);
}

/// Cut keys, ranges outside the region and writes to a region for reading are refused.
pub fn bad_keys_and_ranges_are_errors(setup: &Setup) {
    let mut remote = vec![1; LEN + 100];
    let Some(mut rig) = pair(setup) else { return };
    // SAFETY: `remote` outlives the rig.
    let (_, packed, key) = unsafe { share(&mut rig, remote.as_mut_ptr(), LEN, Access::Read) };
    for len in 0..packed.len() {
        assert!(domain(&mut rig, 0).unpack_key(slot(1), &packed[..len]).is_err(), "a key cut to {len} bytes");
    }
    if let Ok(noise) = domain(&mut rig, 0).unpack_key(slot(1), &vec![0xff; packed.len()]) {
        domain(&mut rig, 0).release_key(noise);
    }
    let mut local = [2; 64];
    for (way, at) in
        [(Way::Read, LEN - 63), (Way::Read, LEN + 1), (Way::Read, usize::MAX - 8), (Way::Write, 0)]
    {
        assert!(transfer(&mut rig, way, key, at, &mut local).is_err(), "a transfer at {at}");
    }
    assert!(local == [2; 64] && remote.iter().all(|byte| *byte == 1));
    transfer(&mut rig, Way::Read, key, LEN - 64, &mut local).unwrap();
    assert_eq!(local, [1; 64]);
}

/// Reads end once when the peer ends or the link is dropped, and their key can still be released.
pub fn a_transfer_ends_with_its_link(setup: &Setup) {
    for end in [|rig: &mut Rig| rig[1].close(), |rig: &mut Rig| rig[0].disconnect(1)] {
        let (mut remote, mut local) = (vec![1; LEN], vec![0; LEN]);
        let Some(mut rig) = pair(setup) else { return };
        // SAFETY: both buffers outlive the rig, and `local` is read only when its loan has ended.
        let key = unsafe {
            let (_, _, key) = share(&mut rig, remote.as_mut_ptr(), LEN, Access::Read);
            start(&mut rig, Way::Read, key, 0, &mut local).unwrap();
            key
        };
        end(&mut rig);
        rig.until("the read ends", |rig| !rig[0].sink.is_up(slot(1)) && rig[0].sink.outstanding() == 0);
        assert!(rig[0].sink.returns.iter().any(|(_, result)| result.is_err()) || local == remote);
        domain(&mut rig, 0).release_key(key);
        rig.settle();
    }
}
