//! The server's side of PMI-1, for the ranks of one host.

use std::collections::HashMap;

use rankwire_bootstrap::pmi::{HOST_NAME_KEY, IDENTITY_KEY, Line, STORE_NAME, pairs};

use crate::protocol::{Assignment, Pairs};

/// What a request asks of the agent.
#[derive(Debug, PartialEq)]
pub enum Action {
    Reply(String),
    Barrier,
    Abort(i32),
    /// The rank speaks something else, and would wait for ever.
    Refuse,
}

/// What the server remembers about one rank.
pub struct Session {
    pub appnum: usize,
    /// Whether the rank is between init and finalize.
    pub active: bool,
}

pub struct Server {
    slots: u32,
    store: HashMap<String, String>,
    /// What this host's ranks have put since the last barrier.
    fresh: Pairs,
}

impl Server {
    pub fn new(assignment: &Assignment) -> Self {
        let store =
            [pairs(IDENTITY_KEY, &assignment.identity), pairs(HOST_NAME_KEY, &assignment.host)].concat();
        Self { slots: assignment.slots, store: store.into_iter().collect(), fresh: Pairs::new() }
    }

    pub fn take_fresh(&mut self) -> Pairs {
        std::mem::take(&mut self.fresh)
    }

    pub fn publish(&mut self, pairs: Pairs) {
        self.store.extend(pairs);
    }

    pub fn handle(&mut self, session: &mut Session, line: Line) -> Action {
        let reply = match (line.get("cmd").unwrap_or_default(), line.get("key"), line.get("value")) {
            ("init", ..) if line.get("pmi_version") == Some("1") => {
                session.active = true;
                "response_to_init rc=0 pmi_version=1 pmi_subversion=1".into()
            }
            ("init", ..) => "response_to_init rc=-1 pmi_version=1 pmi_subversion=1".into(),
            ("get_maxes", ..) => "maxes rc=0 kvsname_max=256 keylen_max=64 vallen_max=1024".into(),
            ("get_my_kvsname", ..) => format!("my_kvsname rc=0 kvsname={STORE_NAME}"),
            ("get_appnum", ..) => format!("appnum rc=0 appnum={}", session.appnum),
            ("get_universe_size", ..) => format!("universe_size rc=0 size={}", self.slots),
            ("put", Some(key), Some(value)) => {
                self.fresh.push((key.into(), value.into()));
                "put_result rc=0".into()
            }
            ("get", Some(key), _) => match self.store.get(key) {
                Some(value) => format!("get_result rc=0 value={value}"),
                None => "get_result rc=-1 msg=key_not_found".into(),
            },
            ("barrier_in", ..) => return Action::Barrier,
            ("finalize", ..) => {
                session.active = false;
                "finalize_ack rc=0".into()
            }
            ("abort", ..) => {
                return Action::Abort(line.get("exitcode").and_then(|code| code.parse().ok()).unwrap_or(1));
            }
            _ => return Action::Refuse,
        };
        Action::Reply(format!("cmd={reply}\n"))
    }
}
