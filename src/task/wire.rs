//! The messages between a task client and its server.
//!
//! The server's first message is its [`Terms`]. After that a submission and its reply have the task's
//! id as their tag. Each is a serialized value and then a trailer, so that the value is not copied.

use crate::{Error, ErrorKind, Result, Tag};

/// The tag of the terms, which no task has.
pub const TERMS: Tag = 0;

const MAGIC: u64 = u64::from_le_bytes(*b"rwtasks1");

/// What a server allows each client.
#[derive(Clone, Copy, Debug)]
pub struct Terms {
    pub queue_limit: usize,
    pub argument_limit: usize,
}

impl Terms {
    pub fn encode(self) -> Vec<u8> {
        [MAGIC, self.queue_limit as u64, self.argument_limit as u64].map(u64::to_le_bytes).concat()
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let (&[magic, queue_limit, argument_limit], []) = bytes.as_chunks() else { return None };
        let number = |bytes| usize::try_from(u64::from_le_bytes(bytes)).unwrap_or(usize::MAX);
        let terms = Self { queue_limit: number(queue_limit), argument_limit: number(argument_limit) };
        (magic == MAGIC.to_le_bytes()).then_some(terms)
    }
}

pub struct Submission {
    pub function: u32,
    pub priority: i32,
    pub argument: Vec<u8>,
}

impl Submission {
    pub const TRAILER: usize = 8;

    pub fn encode(mut self) -> Vec<u8> {
        self.argument.extend([self.function.to_le_bytes(), self.priority.to_le_bytes()].as_flattened());
        self.argument
    }

    pub fn decode(mut bytes: Vec<u8>) -> Option<Self> {
        let (rest, &priority) = bytes.split_last_chunk()?;
        let (rest, &function) = rest.split_last_chunk()?;
        bytes.truncate(rest.len());
        Some(Self {
            function: u32::from_le_bytes(function),
            priority: i32::from_le_bytes(priority),
            argument: bytes,
        })
    }
}

/// A reply's last byte is 0 for a result, or else one more than an index here.
const FAILURES: [ErrorKind; 3] =
    [ErrorKind::TaskFailed, ErrorKind::UnknownFunction, ErrorKind::InvalidArgument];

pub fn encode_reply(outcome: Result<Vec<u8>>) -> Vec<u8> {
    let (mut bytes, ending) = match outcome {
        Ok(result) => (result, 0),
        Err(error) => {
            let index = FAILURES.iter().position(|&kind| kind == error.kind()).unwrap_or(0);
            (error.to_string().into_bytes(), index as u8 + 1)
        }
    };
    bytes.push(ending);
    bytes
}

pub fn decode_reply(mut bytes: Vec<u8>) -> Result<Vec<u8>> {
    match bytes.pop() {
        Some(0) => Ok(bytes),
        ending => Err(match ending.and_then(|ending| FAILURES.get(usize::from(ending) - 1)) {
            Some(&kind) => Error::new(kind, String::from_utf8_lossy(&bytes)),
            None => Error::new(ErrorKind::InvalidData, "the server's reply is damaged"),
        }),
    }
}
