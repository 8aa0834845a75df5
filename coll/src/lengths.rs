//! Ranks that disagree on a length.
//!
//! A rank that gets a message of the wrong length goes on with its steps, but sends them empty. So
//! the error reaches every rank whose result it would spoil, and nobody is left waiting.
//!
//! That needs all ranks in one algorithm. So one for large data starts with a heading, which takes
//! the steps of the one for small data. Only in a broadcast can ranks still be left waiting: the root
//! does not hear that another rank has chosen the small algorithm, failed and gone.

use rankwire_p2p::{Channel, Completion, Error, ErrorKind};

use crate::reduction::{Plain, Reduction};

/// The length of a heading. It is an unlikely one for data, so a rank with small data notices.
pub(crate) const HEADING: usize = 23;

/// Keeps a heading if both are the same.
pub(crate) const SAME: Plain = Reduction {
    element: HEADING,
    commutative: true,
    combine: |left, right| {
        if left != right {
            right.fill(0);
        }
    },
};

pub(crate) fn heading(len: usize) -> [u8; HEADING] {
    let mut heading = *b"........ bytes are next";
    heading[..8].copy_from_slice(&(len as u64).to_le_bytes());
    heading
}

/// The first disagreement about a length. After it, a rank's messages are empty.
#[derive(Default)]
pub(crate) struct Fault(Option<Error>);

impl Fault {
    #[inline(always)]
    pub fn is_set(&self) -> bool {
        self.0.is_some()
    }

    #[cold]
    pub fn set(&mut self, name: &str, what: std::fmt::Arguments<'_>) {
        let message = || format!("the ranks disagree on the length of the data in {name}: {what}");
        self.0.get_or_insert_with(|| Error::new(ErrorKind::Truncated, message()));
    }

    /// Notes a message that is not `len` bytes long, and passes other errors on.
    #[inline(always)]
    pub fn check(
        &mut self,
        received: Result<Completion, Error>,
        len: usize,
        (channel, from): (&Channel, usize),
        name: &str,
    ) -> Result<(), Error> {
        match received {
            Ok(completion) if completion.len == len => Ok(()),
            _ => self.examine(received, len, channel, from, name),
        }
    }

    #[cold]
    fn examine(
        &mut self,
        received: Result<Completion, Error>,
        len: usize,
        channel: &Channel,
        from: usize,
        name: &str,
    ) -> Result<(), Error> {
        let got = match received {
            Ok(Completion { len: 0, .. }) => "none, or word of a disagreement elsewhere".into(),
            Ok(completion) => completion.len.to_string(),
            Err(error) if error.kind() == ErrorKind::Truncated => "more".into(),
            Err(error) => return Err(error),
        };
        let roster = &channel.worker().roster;
        let (me, peer) = (
            roster.name(roster.me()),
            channel.partners().peer(from as i32).map(|peer| roster.name(peer)).unwrap_or_default(),
        );
        self.set(
            name,
            format_args!("{me} expected {} from {peer}, and got {got}", rankwire_p2p::counted(len, "byte")),
        );
        Ok(())
    }

    /// Notes whether the `common` heading is ours, and says whether to go on. A rank with small data
    /// has caused a fault by now, and takes no more steps. Among large lengths, all take the same.
    pub fn compare(&mut self, name: &str, len: usize, common: &[u8]) -> bool {
        let all_are_large = !self.is_set();
        if common != heading(len) {
            self.set(
                name,
                format_args!("this rank has {}, and another has not", rankwire_p2p::counted(len, "byte")),
            );
        }
        all_are_large
    }

    #[inline(always)]
    pub fn into_result(self) -> Result<(), Error> {
        self.0.map_or(Ok(()), Err)
    }
}
