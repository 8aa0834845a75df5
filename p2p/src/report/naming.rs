//! Requests and messages in the program's terms: job ranks, tags, collectives and communicators.

use rankwire_diagnose::hang::{Buffering, Kind, Label, Operation, Ranks};
use rankwire_pml::{Affairs, Context, Pml, RequestReport, Role, SELF_EAGER_LIMIT, Tag, WaitingMessage};
use rankwire_ptl::PeerId;

use crate::context::{PER_COMMUNICATOR, Purpose};
use crate::group::Group;
use crate::worker::{Notes, Worker};

pub(super) struct Naming<'a> {
    worker: &'a Worker,
    pml: &'a Pml,
    notes: &'a Notes,
    /// What the handlers of active messages have under way.
    pub affairs: Affairs,
}

fn is_collective(context: Context) -> bool {
    Purpose::of(context) == Purpose::Collectives
}

impl<'a> Naming<'a> {
    pub fn new(worker: &'a Worker, pml: &'a Pml, notes: &'a Notes) -> Self {
        Self { worker, pml, notes, affairs: pml.affairs() }
    }

    /// `None` for a request that serves the library alone.
    pub fn request(&self, request: &RequestReport) -> Option<Operation> {
        if let Some(promised) = self.affairs.promise(request.id) {
            let (peers, label) =
                (self.ranks(promised.needs.iter().copied()), Label::Words(promised.what.clone()));
            let communicator = String::new();
            return Some(Operation {
                kind: Kind::Described,
                peers,
                label,
                communicator,
                bytes: 0,
                buffering: None,
            });
        }
        let (context, peer) = (request.envelope.context, request.peer);
        let (kind, ours) = match request.role {
            Role::Send | Role::SynchronousSend => (Kind::Send, Some(context)),
            Role::Active => return None,
            Role::Receive => (Kind::Receive, Some(context)),
            Role::Probe if is_collective(context) => return None,
            Role::Claim | Role::Probe => (Kind::Probe, Some(context)),
            Role::Close => (Kind::Goodbye, None),
            Role::Promise => (Kind::Task, None),
        };
        let peers = match peer {
            Some(peer) => self.ranks([peer]),
            None if kind == Kind::Goodbye => {
                self.ranks(self.pml.peers().filter(|it| it.ended.is_none()).map(|it| it.peer))
            }
            None => self.ranks(
                ours.and_then(|ours| self.notes.channels.get(&ours)).into_iter().flat_map(Group::peers),
            ),
        };
        Some(Operation {
            kind,
            peers,
            label: self.label(context, request.envelope.tag),
            communicator: self.communicator(ours),
            bytes: request.len as u64,
            buffering: self.buffering(request),
        })
    }

    pub fn message(&self, message: &WaitingMessage) -> Operation {
        Operation {
            kind: Kind::Message,
            peers: self.ranks([message.peer]),
            label: self.label(message.envelope.context, message.envelope.tag),
            communicator: self.communicator(Some(message.envelope.context)),
            bytes: message.len as u64,
            buffering: None,
        }
    }

    fn ranks(&self, peers: impl IntoIterator<Item = PeerId>) -> Ranks {
        peers.into_iter().filter_map(|peer| self.worker.job_rank(peer)).collect()
    }

    /// A rank starts with two communicators, and numbers the others by their contexts.
    fn communicator(&self, context: Option<Context>) -> String {
        let members = |number| {
            self.notes.channels.get(&Context(number * PER_COMMUNICATOR + Purpose::Collectives as u32))
        };
        match context.map(|context| context.0 / PER_COMMUNICATOR).map(|number| (number, members(number))) {
            Some((0, _)) => "world".into(),
            Some((1, _)) => "self".into(),
            Some((number, Some(group))) => {
                format!("communicator {} of {}", number - 1, self.ranks(group.peers()).named())
            }
            _ => "a freed communicator".into(),
        }
    }

    fn buffering(&self, send: &RequestReport) -> Option<Buffering> {
        let peer = send.peer.filter(|_| send.unmatched && !is_collective(send.envelope.context))?;
        match send.role {
            Role::Send => {}
            Role::SynchronousSend if self.worker.strict => return Some(Buffering::Strict),
            _ => return None,
        }
        let pml = self.pml;
        let (limit, parameter) = if peer == self.worker.roster.me() {
            (SELF_EAGER_LIMIT, None)
        } else {
            let primary = *pml.peers().find(|report| report.peer == peer)?.modules.first()?;
            let profile = pml.modules().get(primary)?.profile();
            (profile.eager_limit, Some(format!("{}.eager_limit", profile.component)))
        };
        Some(if send.len > limit {
            Buffering::Limit { bytes: limit as u64, parameter }
        } else {
            Buffering::Budget
        })
    }

    fn label(&self, context: Context, tag: Tag) -> Label {
        match tag {
            Tag::ANY => Label::AnyTag,
            Tag(tag) if is_collective(context) => (self.worker.read_collective_tag)(tag),
            Tag(tag) => Label::Tag(tag),
        }
    }
}
