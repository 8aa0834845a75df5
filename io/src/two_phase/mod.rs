//! Collective transfers, in two phases: small pieces travel between ranks, and large ones to and from the file.
//!
//! The file is cut into aligned *windows*, which are dealt to the *aggregators* in turn. A *round* is one window for
//! each. In each round in which it has data, a rank, as a *client*, tells each aggregator which *piece* of its window
//! it accesses, and in which round it will speak next. So empty rounds cost nothing, and no round needs a collective.
//!
//! A client is always a round ahead. An aggregator can then fetch its next window while another is in its system call.
//!
//! Nobody gives up early. A rank that has failed still sends and receives all that is due, and at the end each hears
//! of the failures that concern its own bytes.

mod aggregator;
mod client;
mod coverage;
mod plan;
mod verdict;
mod wire;

use rankwire_runtime::{Call, Channel, Comm};

use self::aggregator::Aggregator;
pub use self::aggregator::Workspace;
use self::client::Client;
pub use self::plan::{Claim, Plan, Team};
pub use self::wire::channel;
use crate::descriptor::Descriptor;
use crate::error::Result;
use crate::transfer::Transfer;

/// Gives the number of our bytes that were moved.
pub fn run(
    (comm, channel, descriptor): (&Comm, &Channel, &Descriptor),
    plan: &Plan,
    transfer: &Transfer,
    workspace: &mut Workspace,
    call: &Call,
) -> Result<usize> {
    let mut client = Client::new(channel, plan, transfer, call);
    let mut aggregator = Aggregator::new((channel, descriptor), plan, transfer, workspace, call);
    // The rank that is in the earliest round never waits in vain: all others have started their messages for it, and
    // have served the rounds before it.
    while let Some(round) = client.next_round().into_iter().chain(aggregator.next_round()).min() {
        client.start_through(round + 1);
        aggregator.serve(round);
        client.finish_before(round);
    }
    let (theirs, ours) = (client.finish(), aggregator.finish());
    verdict::exchange(comm, ours.failures, call)?;
    Ok((theirs?.min(ours.reached) - transfer.positions.start) as usize)
}
