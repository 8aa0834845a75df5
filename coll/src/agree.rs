//! How the members of a new communicator agree on its contexts. Each round is an all-reduce of one number.

use rankwire_p2p::{Agreement, Call, Context, Error};

use crate::collectives::Collectives;
use crate::memory::Scratch;
use crate::plan::{Renumbered, Seat, Team};
use crate::reduction::{LARGEST, VOTE};
use crate::run::Run;
use crate::tag::{Kind, PARTIAL};

impl Collectives {
    /// Contexts that no member of either group uses otherwise.
    pub fn agree(&self, call: &Call) -> Result<Context, Error> {
        self.run(Kind::Construct, call).reach_agreement(self.seat_among_all(), |place| place)
    }

    /// As [`Collectives::agree`], among only these `places`, of which ours has the index `rank`. `tag` keeps apart
    /// the calls that threads make at one time.
    pub fn agree_among(
        &self,
        places: &[usize],
        rank: usize,
        tag: i32,
        call: &Call,
    ) -> Result<Context, Error> {
        // The mark takes the place of the tag's top bit, which chooses the channel instead.
        let channel =
            if tag & PARTIAL == 0 { &*self.channel } else { self.annex.get_or_init(|| self.channel.annex()) };
        let seat = Seat { team: Team { first: 0, size: places.len() }, rank };
        Run::new(channel, tag | PARTIAL, call).reach_agreement(seat, |rank| places[rank])
    }

    /// The largest of the members' votes.
    pub fn largest(&self, vote: u32, call: &Call) -> Result<u32, Error> {
        let mut run = self.run(Kind::Construct, call);
        let largest = run.largest(self.seat_among_all(), |place| place, vote)?;
        run.finish().map(|()| largest)
    }
}

impl Run<'_> {
    fn reach_agreement(mut self, seat: Seat, place: impl Fn(usize) -> usize) -> Result<Context, Error> {
        let context = Agreement::new(self.channel.worker()).reach(|vote| self.largest(seat, &place, vote));
        self.finish().and(context)
    }

    fn largest(&mut self, seat: Seat, place: impl Fn(usize) -> usize, vote: u32) -> Result<u32, Error> {
        let (mut vote, mut scratch) = (vote.to_be_bytes(), Scratch::new());
        seat.allreduce(
            VOTE,
            &mut Renumbered(&mut self.reducing(&mut vote, Some(&mut scratch), &LARGEST), place),
        )?;
        Ok(if self.fault.is_set() { Agreement::FAILED } else { u32::from_be_bytes(vote) })
    }
}

impl Collectives {
    /// Maps the same `len` bytes in all members, which are on one host. All succeed, or all fail.
    pub fn share_memory(&self, len: usize, call: &Call) -> Result<crate::Segment, Error> {
        use crate::segment::{Mailbox, Segment, refusal};
        let mailbox = Mailbox::open();
        let tickets = self.swap(mailbox.as_ref().map_or([0; 32], |it| it.ticket), call)?;
        let made = (self.channel.rank() == 0).then(|| Segment::create(len, &tickets[1..]));
        let is_sent = self.largest(matches!(made, Some(Err(_))).into(), call)? == 0;
        let segment = made.or_else(|| is_sent.then(|| mailbox?.take(len))).transpose();
        match (self.largest((!matches!(segment, Ok(Some(_)))).into(), call)?, segment) {
            (0, Ok(Some(segment))) => Ok(segment),
            (_, segment) => Err(refusal(len, segment.err())),
        }
    }
}
