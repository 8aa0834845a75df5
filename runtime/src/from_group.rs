//! Communicators made from groups alone. Their members agree through the world's, under a tag made from their text.

use rankwire_p2p::{Call, Error, ErrorKind, Group};

use crate::comm::Comm;
use crate::instance::Instance;

impl Instance {
    /// A communicator of `group`, whose members all call this with the same `label`. Another process gets none.
    pub fn comm_from_group(&self, group: &Group, label: &[u8], call: &Call) -> Result<Option<Comm>, Error> {
        self.require_own(group, call)?;
        self.comm().create_group(group, tag(label), call)
    }

    /// An intercommunicator between two groups, each with the rank of its leader. Only our leader looks at the other.
    pub fn intercomm_from_groups(
        &self,
        (local, leader): (&Group, i32),
        remote: impl FnOnce() -> Option<(Group, i32)>,
        label: &[u8],
        call: &Call,
    ) -> Result<Option<Comm>, Error> {
        let Some(ours) = self.comm_from_group(local, label, call)? else { return Ok(None) };
        let other_leader = || {
            let (remote, leader) = remote()?;
            self.comm().group().rank_of(remote.peer(leader)?)
        };
        let bridge = (ours.rank() == leader).then(other_leader).flatten().map(|rank| (self.comm(), rank));
        ours.create_inter(leader, bridge, tag(label), call).map(Some)
    }

    fn require_own(&self, group: &Group, call: &Call) -> Result<(), Error> {
        if group.difference(&self.comm().group()).size() != 0 {
            let advice = "use MPI_Comm_create_group on a communicator that holds them";
            let message = format!("{}: the group has processes of another world; {advice}", call.name);
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        }
        Ok(())
    }
}

fn tag(label: &[u8]) -> i32 {
    i32::from_le_bytes(*blake3::hash(label).as_bytes().first_chunk().expect("a hash has 32 bytes")) & i32::MAX
}
