//! Keys and shared copies, with both modules in this process.

use rankwire_ptl::conformance::{Frame, Node, Rig};
use rankwire_ptl::{Access, Error, MemoryDomain, PeerId, Region, RemoteKey, Transfer};

/// More than one call copies, so that a read is still open when it returns.
pub const LONG: usize = (6 << 20) + 77;

pub fn domain(node: &mut Node) -> &mut dyn MemoryDomain {
    node.module().domain().unwrap()
}

/// Opens memory for reading, for ever or until it is deregistered.
pub fn share(node: &mut Node, memory: &'static [u8]) -> (Region, Vec<u8>) {
    // SAFETY: the memory is never freed.
    let region =
        unsafe { domain(node).register(memory.as_ptr().cast_mut(), memory.len(), Access::Read) }.unwrap();
    let mut packed = Vec::new();
    domain(node).pack_key(region, PeerId(0), &mut packed);
    (region, packed)
}

/// # Safety
/// `into` is left alone until the node has no loan or is dropped.
pub unsafe fn start_read(node: &mut Node, key: RemoteKey, into: &mut [u8]) -> Result<Transfer, Error> {
    let token = node.sink.token();
    // SAFETY: the caller's promise.
    let transfer = unsafe { domain(node).read(key, 0, into.as_mut_ptr(), into.len(), token) }?;
    if transfer == Transfer::Started {
        node.sink.expect_return(token, Vec::new());
    }
    Ok(transfer)
}

/// Waits for a read, unless it was done at once.
pub fn finish_read(node: &mut Node) -> Result<(), Error> {
    node.until("the read ends", |node| node.sink.outstanding() == 0);
    node.sink.returns.pop().map_or(Ok(()), |(_, result)| result)
}

#[test]
fn a_long_read_gets_the_owners_help_from_the_first_message() {
    let (source, mut copy) = (&*Frame::numbered(1, LONG).payload.leak(), vec![0; LONG]);
    let mut rig = Rig::pair(&crate::setup());
    let (_, packed) = share(&mut rig[1], source);
    let key = domain(&mut rig[0]).unpack_key(PeerId(1), &packed).unwrap();
    // SAFETY: `copy` outlives the rig.
    assert_eq!(unsafe { start_read(&mut rig[0], key, &mut copy) }, Ok(Transfer::Started));
    rig.until("the read ends", |rig| rig[0].sink.outstanding() == 0);
    assert!(rig[0].sink.returns[0].1.is_ok() && copy == source);
    let (own, helped) = (rig[0].counter("bytes_copied"), rig[1].counter("bytes_copied_for_peers"));
    assert!(helped > 0 && own + helped == LONG as u64, "{own} and {helped}");
}

#[test]
fn a_long_write_gets_it_too() {
    let (source, memory) = (Frame::numbered(1, LONG).payload, vec![0; LONG].leak().as_mut_ptr());
    let (mut rig, mut packed) = (Rig::pair(&crate::setup()), Vec::new());
    // SAFETY: the memory is never freed.
    let region = unsafe { domain(&mut rig[1]).register(memory, LONG, Access::ReadWrite) }.unwrap();
    domain(&mut rig[1]).pack_key(region, PeerId(0), &mut packed);
    let (key, token) = (domain(&mut rig[0]).unpack_key(PeerId(1), &packed).unwrap(), rig[0].sink.token());
    // SAFETY: `source` outlives the rig.
    let started = unsafe { domain(&mut rig[0]).write(key, 0, source.as_ptr(), LONG, token) };
    assert_eq!(started, Ok(Transfer::Started));
    rig[0].sink.expect_return(token, Vec::new());
    rig.until("the write ends", |rig| rig[0].sink.outstanding() == 0);
    // SAFETY: nothing writes to it any more.
    let written = unsafe { std::slice::from_raw_parts(memory, LONG) };
    assert!(rig[0].sink.returns[0].1.is_ok() && written == source);
    let (own, helped) = (rig[0].counter("bytes_copied"), rig[1].counter("bytes_copied_for_peers"));
    assert!(helped > 0 && own + helped == LONG as u64, "{own} and {helped}");
}

#[test]
fn of_several_reads_the_owner_takes_the_last_ones_whole() {
    const LEN: usize = 100_000;
    let (source, mut copies) = (&*Frame::numbered(1, LEN).payload.leak(), vec![vec![0; LEN]; 30]);
    let mut rig = Rig::pair(&crate::setup());
    let (_, packed) = share(&mut rig[1], source);
    let key = domain(&mut rig[0]).unpack_key(PeerId(1), &packed).unwrap();
    for copy in &mut copies {
        // SAFETY: `copy` outlives the rig.
        assert_eq!(unsafe { start_read(&mut rig[0], key, copy) }, Ok(Transfer::Started));
    }
    rig.until("the reads end", |rig| rig[0].sink.outstanding() == 0);
    assert!(copies.iter().all(|copy| copy == source));
    let (own, helped) = (rig[0].counter("bytes_copied"), rig[1].counter("bytes_copied_for_peers"));
    assert!(helped > 0 && helped % LEN as u64 == 0 && own + helped == 30 * LEN as u64, "{own} and {helped}");
}

#[test]
fn a_closed_region_fails_its_reads_and_its_key() {
    let (source, mut copy) = (&*vec![1; LONG].leak(), vec![0; LONG]);
    let mut rig = Rig::pair(&crate::setup().set("ring_after", "1"));
    rig.exchange(0, 1);
    rig.settle();
    let (region, packed) = share(&mut rig[1], source);
    let key = domain(&mut rig[0]).unpack_key(PeerId(1), &packed).unwrap();
    // SAFETY: `copy` outlives the rig.
    assert_eq!(unsafe { start_read(&mut rig[0], key, &mut copy) }, Ok(Transfer::Started));
    rig[0].poll(false);
    domain(&mut rig[1]).deregister(region);
    // This takes the same entry, and must not be served in the old region's place.
    share(&mut rig[1], vec![2; LONG].leak());
    rig[1].poll(false);
    assert!(finish_read(&mut rig[0]).unwrap_err().to_string().contains("closed the region"));
    assert!(!copy.contains(&2));
    assert!(domain(&mut rig[0]).unpack_key(PeerId(1), &packed).is_err());
}

#[test]
fn a_full_table_sends_messages_as_fragments() {
    let mut rig = Rig::pair(&crate::setup());
    let mut regions = Vec::new();
    while domain(&mut rig[1]).serves(PeerId(0), LONG) {
        regions.push(share(&mut rig[1], &[1]).0);
    }
    assert_eq!(regions.len(), 4096);
    domain(&mut rig[1]).deregister(regions[7]);
    assert!(domain(&mut rig[1]).serves(PeerId(0), LONG));
}
