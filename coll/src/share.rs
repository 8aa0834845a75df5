//! How the ranks of a host come to share a segment.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rankwire_p2p::{Call, Channel, Error};

use crate::errand::Errand;
use crate::segment::{Mailbox, Segment, Ticket, refusal};
use crate::site::{Seat, Site};
use crate::slots::MOST_MATES;
use crate::turn::Turns;

/// How many of a rank's communicators have slots at most, which bounds their memory.
const MOST_SEGMENTS: usize = 32;

impl Errand<'_> {
    /// Gives each set of `mates` a segment. Either `all` ranks succeed, or all get the inner error.
    pub fn share(self, all: Seat<'_>, mates: Seat<'_>, len: usize) -> Result<Result<Segment, Error>, Error> {
        let mailbox = Mailbox::open();
        let tickets =
            self.swap(mates, mailbox.as_ref().map_or(Ticket::default(), |mailbox| mailbox.ticket))?;
        let made = (mates.rank == 0).then(|| Segment::create(len, &tickets[1..]));
        let is_sent = self.largest(all, matches!(made, Some(Err(_))).into())? == 0;
        let segment = made.or_else(|| is_sent.then(|| mailbox?.take(len))).transpose();
        Ok(match (self.largest(all, (!matches!(segment, Ok(Some(_)))).into())?, segment) {
            (0, Ok(Some(segment))) => Ok(segment),
            (_, segment) => Err(refusal(len, segment.err())),
        })
    }
}

/// Under `--strict` all data goes as messages, whose leftovers are reported.
pub fn suits_slots(site: &Site) -> bool {
    !site.is_strict && site.hosts.as_ref().is_some_and(|hosts| (2..=MOST_MATES).contains(&hosts.widest))
}

/// Gives all members slots, or none of them.
#[cold]
pub fn set_up_slots(
    channel: &Channel,
    site: &Site,
    tag: i32,
    call: &Call,
) -> Result<Option<[Arc<Turns>; 2]>, Error> {
    let (worker, errand) = (channel.worker(), Errand { channel, tag, call });
    let Some(hosts) = &site.hosts else { return Ok(None) };
    // A job that was told to use another transport inside its hosts does so for its collectives too.
    let has_shm = worker.with(|pml| pml.modules().iter().any(|module| module.profile().component == "shm"));
    let mates = hosts.seat(site.rank);
    let declines = !has_shm && mates.size > 1 || worker.segments.load(Relaxed) >= MOST_SEGMENTS;
    if errand.largest(site.seat(), declines.into())? != 0 {
        return Ok(None);
    }
    let (places, limit) = (&hosts.mates, site.tuning.slot_limit);
    let segment = errand.share(site.seat(), mates, Turns::segment_len(mates.size))?;
    Ok(segment.ok().map(|segment| Turns::pair(segment, mates.rank, places, limit, worker)))
}
