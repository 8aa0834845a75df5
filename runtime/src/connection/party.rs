//! One of the two groups of a meeting. Its root holds the line, and speaks for all.

use std::time::Instant;

use rankwire_coll::Output;
use rankwire_p2p::{Call, Error, ErrorKind, Group, Worker};
use rankwire_ptl::{Directory, Secret};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::line::Line;
use crate::comm::Comm;

/// An error on its way to the other processes.
#[derive(Serialize, Deserialize)]
struct Complaint {
    /// An index into [`KINDS`].
    kind: usize,
    message: String,
}

const KINDS: [ErrorKind; 7] = {
    use ErrorKind::*;
    [System, Setting, InvalidArgument, PeerLost, Closed, TimedOut, Launcher]
};

impl From<Error> for Complaint {
    fn from(error: Error) -> Self {
        Self {
            kind: KINDS.iter().position(|&kind| kind == error.kind()).unwrap_or(0),
            message: error.to_string(),
        }
    }
}

impl From<Complaint> for Error {
    fn from(Complaint { kind, message }: Complaint) -> Self {
        Self::new(*KINDS.get(kind).unwrap_or(&KINDS[0]), message)
    }
}

fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("a vector takes any record")
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Complaint> {
    let damaged = || Error::new(ErrorKind::PeerLost, "the other end's registration is damaged").into();
    postcard::from_bytes::<Result<T, Complaint>>(bytes).unwrap_or_else(|_| Err(damaged()))
}

pub struct Party<'a> {
    worker: &'a Worker,
    /// The communicator and its root, unless this process is alone.
    group: Option<(&'a Comm, i32)>,
    /// The root has this.
    line: Option<Result<Line, Error>>,
}

impl<'a> Party<'a> {
    pub fn alone(worker: &'a Worker, line: Result<Line, Error>) -> Self {
        Self { worker, group: None, line: Some(line) }
    }

    pub fn of(
        comm: &'a Comm,
        root: i32,
        line: impl FnOnce() -> Result<Line, Error>,
        call: &Call,
    ) -> Result<Self, Error> {
        comm.collectives().require_intra(call.name)?;
        if !(0..comm.size()).contains(&root) {
            let message = format!("root {root} is not in a communicator of size {}", comm.size());
            return Err(Error::new(ErrorKind::InvalidRank, message));
        }
        Ok(Self { worker: comm.worker(), group: Some((comm, root)), line: (comm.rank() == root).then(line) })
    }

    pub fn rank(&self) -> usize {
        self.group.map_or(0, |(comm, _)| comm.rank() as usize)
    }

    pub fn members(&self) -> Group {
        self.group.map_or_else(|| Group::of([self.worker.roster.me()]), |(comm, _)| comm.group())
    }

    /// Gives every process what each member of our group said, and each of the other. If any of them
    /// says an error, all get one.
    pub fn round<T: Serialize + DeserializeOwned>(
        &self,
        said: Result<T, Error>,
        serves: bool,
        deadline: Option<Instant>,
        call: &Call,
    ) -> Result<(Vec<T>, Vec<T>), Error> {
        self.through_root(said, call, |line, ours| {
            let theirs = line.swap(&encode(&ours), serves, deadline);
            let (ours, lost) =
                (ours?, |cause| Error::new(ErrorKind::PeerLost, format!("{}: {cause}", line.failing)));
            match decode::<Vec<T>>(&theirs?) {
                Ok(theirs) if theirs.is_empty() => Err(lost("the other group is empty".into()).into()),
                Ok(theirs) => Ok((ours, theirs)),
                Err(complaint) => Err(lost(format!("the other end says {:?}", complaint.message)).into()),
            }
        })
    }

    /// Gives every member of our group an error if any has one.
    pub fn agree(&self, outcome: Result<(), Error>, call: &Call) -> Result<(), Error> {
        self.through_root(outcome, call, |_, all| all.map(drop))
    }

    /// Gives every member the line's key, under a pad from the secret that it shares with the root.
    pub fn share_key(&self, call: &Call) -> Result<Secret, Error> {
        let members: Vec<_> = self.members().peers().collect();
        let padded = |key: [u8; 32], peer, nonce: &[u8; 32]| {
            let shared = self
                .worker
                .roster
                .peer(peer)
                .map_err(|cause| Error::new(ErrorKind::Launcher, cause.to_string()));
            let pad: [u8; 32] = blake3::keyed_hash(&shared?.secret.0, nonce).into();
            Ok::<[u8; 32], Error>(std::array::from_fn(|i| key[i] ^ pad[i]))
        };
        let (nonce, keys): ([u8; 32], Vec<[u8; 32]>) = self.through_root(Ok(()), call, |line, _| {
            let nonce = blake3::derive_key("rankwire connection nonce", &line.key.0);
            let others = members.iter().filter(|&&peer| peer != self.worker.roster.me());
            Ok((nonce, others.map(|&peer| padded(line.key.0, peer, &nonce)).collect::<Result<_, _>>()?))
        })?;
        if let Some(Ok(line)) = &self.line {
            return Ok(line.key.clone());
        }
        let (rank, root) = (self.rank(), self.group.map_or(0, |(_, root)| root as usize));
        let key = keys.get(rank - usize::from(rank > root)).copied().unwrap_or_default();
        padded(key, members[root], &nonce).map(Secret)
    }

    /// Gathers what the members say, and gives all of them what the root makes of it.
    fn through_root<T: Serialize + DeserializeOwned, R: Serialize + DeserializeOwned>(
        &self,
        said: Result<T, Error>,
        call: &Call,
        decide: impl FnOnce(&Line, Result<Vec<T>, Complaint>) -> Result<R, Complaint>,
    ) -> Result<R, Error> {
        let said = said.map_err(Complaint::from);
        let decide = |all| match &self.line {
            Some(Ok(line)) => Some(decide(line, all)),
            Some(Err(error)) => Some(Err(error.clone().into())),
            None => None,
        };
        let Some((comm, root)) = self.group else {
            return Ok(decide(said.map(|said| vec![said])).expect("a process alone has the line")?);
        };
        let (said, call) = (encode(&said), &call.until(None));
        let mut lens = vec![[0; 4]; if self.line.is_some() { comm.size() as usize } else { 0 }];
        comm.collectives().gather(
            Some(&(said.len() as u32).to_le_bytes()),
            lens.as_flattened_mut(),
            root,
            call,
        )?;
        let mut all: Vec<_> = lens.into_iter().map(|len| vec![0; u32::from_le_bytes(len) as usize]).collect();
        let mut blocks: Vec<Output> = all.iter_mut().map(|block| block[..].as_mut().into()).collect();
        comm.collectives().gatherv(Some(said[..].into()), &mut blocks, root, call)?;
        drop(blocks);

        let decision = decide(all.iter().map(|bytes| decode(bytes)).collect());
        let mut decision = decision.as_ref().map_or_else(Vec::new, encode);
        let mut len = (decision.len() as u32).to_le_bytes();
        comm.collectives().broadcast(&mut len, root, call)?;
        decision.resize(u32::from_le_bytes(len) as usize, 0);
        comm.collectives().broadcast(&mut decision, root, call)?;
        Ok(decode(&decision)?)
    }
}
