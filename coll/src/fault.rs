//! The errors of ranks that disagree.
//!
//! A rank that gets data of the wrong length goes on with its steps, but sends them empty. So the error reaches every
//! rank whose result it would spoil, and nobody is left waiting.

use std::fmt::Arguments;

use rankwire_p2p::{Channel, Error, ErrorKind, counted};

use crate::note::Signature;
use crate::tag;

fn name_of(channel: &Channel, place: u32) -> String {
    let peer = channel.partners().peer(place as i32);
    peer.map_or_else(|| "another rank".into(), |peer| channel.worker().roster.name(peer))
}

fn lengths(name: &str, what: Arguments<'_>) -> Error {
    Error::new(
        ErrorKind::Truncated,
        format!("the ranks disagree on the length of the data in {name}: {what}"),
    )
}

#[cold]
pub fn misfit(name: &str, (given, expected): (usize, usize)) -> Error {
    lengths(name, format_args!("this rank gives {} where it expects {expected}", counted(given, "byte")))
}

/// `got` is `None` for more than was expected.
#[cold]
pub fn wrong_length(channel: &Channel, name: &str, from: u32, expected: usize, got: Option<usize>) -> Error {
    let got = match got {
        None => "more".into(),
        Some(0) => "none, or word of an error elsewhere".into(),
        Some(len) if len == expected => "part of another length".into(),
        Some(len) => len.to_string(),
    };
    let (me, peer) = (name_of(channel, channel.rank() as u32), name_of(channel, from));
    lengths(name, format_args!("{me} expected {} from {peer}, and got {got}", counted(expected, "byte")))
}

#[cold]
pub fn conflict(channel: &Channel, name: &str, tag: i32, [one, other]: &[Signature; 2]) -> Error {
    let (first, second) = (name_of(channel, one.place), name_of(channel, other.place));
    let what = format!("{first} calls {one}, but {second} calls {other}");
    if one.differs_only_in_length(other) {
        return lengths(name, format_args!("{what}"));
    }
    let message =
        format!("the ranks disagree on collective {} of this communicator: {what}", tag::number(tag));
    Error::new(ErrorKind::InvalidArgument, message)
}

/// A slot holds the data of another collective.
#[cold]
pub fn other_collective(channel: &Channel, name: &str, from: u32, ours: i32, theirs: i32) -> Error {
    let (me, peer) = (name_of(channel, channel.rank() as u32), name_of(channel, from));
    let (number, other, topic) = (tag::number(ours), tag::number(theirs), tag::name(theirs));
    let message = format!(
        "the ranks disagree on their collectives: number {number} is {name} on {me}, but {peer} has sent it {topic} \
         as number {other}; --strict finds the first call that differs"
    );
    Error::new(ErrorKind::InvalidArgument, message)
}

#[cold]
pub fn panicked(name: &str) -> Error {
    Error::new(ErrorKind::System, format!("a function given to {name} panicked"))
}
