//! The messages between clients and aggregators.

use rankwire_runtime::{Call, Channel, Comm, Completion, Error, Purpose, Request, file_tag};

/// The tag of a client's next round, and its piece of the aggregator's window.
pub const PIECE: i32 = file_tag(0);
/// The tag of that piece's bytes.
pub const DATA: i32 = file_tag(1);
/// No message has this tag.
const UNUSED: i32 = file_tag(2);

/// A channel on which all receives fail once any member is lost. A rank that hears of the loss first may never begin
/// a transfer that others have begun, and they must not wait for it. Collective.
pub fn channel(comm: &Comm, call: &Call) -> Result<Channel, Error> {
    let context = comm.collectives().agree(call)?;
    Ok(Channel::new(comm.worker(), context, comm.rank(), comm.group(), Purpose::Collectives))
}

/// Waits for a send or a receive, and calls it off if any member is lost.
pub fn finish(channel: &Channel, request: Request, call: &Call) -> Result<Completion, Error> {
    let worker = channel.worker();
    if worker.is_done(request) {
        return worker.finish(request, call);
    }
    let calm = channel.start_probe(channel.rank(), UNUSED).and_then(|alarm| {
        let calm = worker.wait_any(&[request, alarm], call).and_then(|_| worker.peek(alarm));
        worker.detach(alarm, None);
        calm
    });
    if calm.is_err() {
        worker.cancel(request);
    }
    let ended = worker.finish(request, call);
    calm.and(ended)
}
