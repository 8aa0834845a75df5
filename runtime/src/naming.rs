//! Requests and messages in the program's terms: world ranks, tags, collectives and communicators.

use rankwire_diagnose::hang::{Buffering, Kind, Label, Operation, Ranks};
use rankwire_pml::{Context, RequestReport, Role, SELF_EAGER_LIMIT, Tag, WaitingMessage};
use rankwire_ptl::PeerId;

use crate::engine::State;
use crate::{Engine, Purpose, Route, collective};

/// The first contexts of the two communicators that a rank starts with.
const WORLD: Context = Context(0);
const SELF: Context = Context(2);

pub(crate) struct Naming<'a> {
    engine: &'a Engine,
    state: &'a State,
}

/// The first of a communicator's two contexts.
fn first_of(context: Context) -> Context {
    Context(context.0 & !1)
}

fn is_collective(context: Context) -> bool {
    context != first_of(context)
}

impl<'a> Naming<'a> {
    pub fn new(engine: &'a Engine, state: &'a State) -> Self {
        Self { engine, state }
    }

    /// `None` for a request that serves the library alone.
    pub fn request(&self, request: &RequestReport) -> Option<Operation> {
        let (context, peer) = (request.envelope.context, request.peer);
        let (kind, ours) = match request.role {
            Role::Send | Role::SynchronousSend => (Kind::Send, self.our_context(peer?, context)),
            Role::Receive => (Kind::Receive, Some(context)),
            Role::Probe if is_collective(context) => return None,
            Role::Claim | Role::Probe => (Kind::Probe, Some(context)),
            Role::Close => (Kind::Goodbye, None),
            Role::Promise => (Kind::Task, None),
        };
        let peers = match peer {
            Some(peer) => self.ranks([peer]),
            None if kind == Kind::Goodbye => {
                self.ranks(self.state.pml.peers().filter(|it| it.ended.is_none()).map(|it| it.peer))
            }
            None => self.ranks(ours.iter().flat_map(|&ours| self.routes(ours)).map(|route| route.peer)),
        };
        Some(Operation {
            kind,
            peers,
            label: label(context, request.envelope.tag),
            communicator: self.communicator(ours),
            bytes: request.len as u64,
            buffering: self.buffering(request),
        })
    }

    pub fn message(&self, message: &WaitingMessage) -> Operation {
        Operation {
            kind: Kind::Message,
            peers: self.ranks([message.peer]),
            label: label(message.envelope.context, message.envelope.tag),
            communicator: self.communicator(Some(message.envelope.context)),
            bytes: message.len as u64,
            buffering: None,
        }
    }

    fn ranks(&self, peers: impl IntoIterator<Item = PeerId>) -> Ranks {
        let size = self.engine.roster.facts().size;
        peers.into_iter().map(|peer| peer.0).filter(|&rank| rank < size).collect()
    }

    fn routes(&self, context: Context) -> &[Route] {
        self.state.channels.get(&context).map_or(&[], |(routes, _)| routes)
    }

    /// Our context for the communicator in which `peer` has `theirs`.
    fn our_context(&self, peer: PeerId, theirs: Context) -> Option<Context> {
        let route = Route { peer, context: first_of(theirs) };
        self.state.channels.iter().find(|(_, (routes, _))| routes.contains(&route)).map(|(&ours, _)| ours)
    }

    /// Each member has its own context, so a communicator is numbered by that of its first.
    fn communicator(&self, ours: Option<Context>) -> String {
        let members = |ours: Context| self.routes(Context(ours.0 + Purpose::Collectives as u32));
        match ours.map(first_of).map(|ours| (ours, members(ours))) {
            Some((WORLD, _)) => "world".into(),
            Some((SELF, _)) => "self".into(),
            Some((_, members @ [first, ..])) => {
                let ranks = self.ranks(members.iter().map(|route| route.peer));
                format!("communicator {} of {}", (first.context.0 / 2).saturating_sub(1), ranks.named())
            }
            _ => "a freed communicator".into(),
        }
    }

    fn buffering(&self, send: &RequestReport) -> Option<Buffering> {
        let peer = send.peer.filter(|_| send.unmatched && !is_collective(send.envelope.context))?;
        match send.role {
            Role::Send => {}
            Role::SynchronousSend if self.engine.policy.strict => return Some(Buffering::Strict),
            _ => return None,
        }
        let pml = &self.state.pml;
        let (limit, parameter) = if peer == self.engine.roster.me() {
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
}

fn label(context: Context, tag: Tag) -> Label {
    match tag {
        Tag::ANY => Label::AnyTag,
        Tag(tag) if is_collective(context) => {
            let (name, number) = collective::read_tag(tag);
            Label::Collective { name: name.into(), number }
        }
        Tag(tag) => Label::Tag(tag),
    }
}
