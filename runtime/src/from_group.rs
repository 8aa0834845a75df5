//! Communicators made from groups alone. Their members agree through the world's, under a tag made from their text.

use rankwire_p2p::{Call, Error, ErrorKind, Group};
use rankwire_ptl::PeerId;

use crate::comm::Comm;
use crate::instance::Instance;

impl Instance {
    /// A communicator of `group`, whose members all call this with the same `label`. Another process gets none.
    pub fn comm_from_group(&self, group: &Group, label: &[u8], call: &Call) -> Result<Option<Comm>, Error> {
        self.require_own(group, call)?;
        self.comm().create_group(group, tag(label), call)
    }

    /// An intercommunicator between two groups, from ours with the rank of its leader. Only that needs `other_leader`.
    pub fn intercomm_from_groups(
        &self,
        (local, leader): (&Group, i32),
        other_leader: Option<PeerId>,
        label: &[u8],
        call: &Call,
    ) -> Result<Option<Comm>, Error> {
        let Some(ours) = self.comm_from_group(local, label, call)? else { return Ok(None) };
        let bridge = other_leader.and_then(|peer| Some((self.comm(), self.comm().group().rank_of(peer)?)));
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
