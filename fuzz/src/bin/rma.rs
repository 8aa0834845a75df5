//! The messages of windows and of partitioned requests. A rank sends them to itself, where a breach ends no link.

#[path = "../../../p2p/src/error.rs"]
mod error;
#[path = "../../../p2p/src/partitioned/exchange.rs"]
mod exchange;
#[path = "../../../p2p/src/partitioned/receive.rs"]
mod receive;
#[path = "../../../p2p/src/request.rs"]
mod request;
#[path = "../../../p2p/src/partitioned/send.rs"]
mod send;
#[path = "../../../p2p/src/partitioned/wire.rs"]
mod wire;

use std::sync::{Arc, LazyLock};

use exchange::Exchange;
use rankwire_fuzz::{Guarded, Input, Pair, Target};
use rankwire_pml::{ActiveMessage, Buffer, Config, Pml, Port};
use rankwire_ptl::PeerId;
use rankwire_rma::{HANDLER, Memory, Part, Service, Window};
use rankwire_runtime::{Call, Instance, Options};

const LEN: usize = 4096;
const CALL: &Call = &Call::named("fuzz");

fn main() {
    rankwire_fuzz::main(&[
        Target { name: "rma-window", heap_kib: 8192, run: window },
        Target { name: "rma-partitioned", heap_kib: 1024, run: partitioned },
    ]);
}

/// Up to `most` numbers, as `postcard` codes them. Any may be `likely`.
fn numbers(input: &mut Input, most: u8, likely: u64) -> Vec<u8> {
    let count = input.byte() % (most + 1);
    let number = |_| input.number().wrapping_add(if input.byte() < 0xe0 { 0 } else { likely });
    (0..count).map(number).flat_map(|number| postcard::to_stdvec(&number).unwrap()).collect()
}

fn forge(input: &mut Input, (prefix, likely): (&[u8], u64), port: &mut Port<'_>) {
    let mut header = [prefix, &numbers(input, 8, likely)].concat();
    header.truncate(ActiveMessage::MAX_HEADER);
    let mut payload = numbers(input, 12, 0);
    payload.resize(payload.len() + input.number() as usize % (2 * LEN), 1);
    port.send(ActiveMessage { peer: PeerId(0), header: &header, hold: false }, &payload);
}

fn window(mut input: Input) {
    static WORLD: LazyLock<Instance> = LazyLock::new(|| {
        let values = [("shm.eager_limit", "1KiB"), ("wait.watcher", "false")]
            .map(|(name, value)| (name.into(), value.into()));
        Instance::start(&Options {
            transports: Some("shm".into()),
            values: values.into(),
            ..Options::default()
        })
        .unwrap()
    });
    let (mut memory, is_dynamic) = (Guarded::new(LEN), input.flag());
    let part = Part { base: memory.start(), len: LEN, unit: input.pick(&[1, 8, 1 << 40]) };
    // SAFETY: the memory outlives the window.
    let window = unsafe {
        let window =
            Window::new(WORLD.comm(), if is_dynamic { Memory::Dynamic } else { Memory::Given(part) }, CALL)
                .unwrap();
        assert_eq!(window.attach(part.base, LEN).is_ok(), is_dynamic);
        window
    };
    // A displacement is signed, and so is coded as its double.
    let (id, start) = (postcard::to_stdvec(&window.id()).unwrap(), 2 * part.base.addr() as u64);
    while input.step(1).is_some() {
        WORLD.worker().with(|pml| {
            pml.with_handler(HANDLER, |_: &mut Service, port| forge(&mut input, (&id, start), port))
        });
    }
}

fn partitioned(mut input: Input) {
    let (mut memory, mut ids) = (Vec::new(), vec![0]);
    let config = Config { me: PeerId(0), job_size: 1, budget: 0, has_referee: false };
    let mut pml = Pml::new(config, Arc::new(Pair(0)));
    while let Some(step) = input.step(8) {
        pml.with_handler(0, |exchange: &mut Exchange, port| match (step, input.pick(&ids)) {
            (0, _) if memory.len() < 8 => {
                let len = 4 * input.pick(&[0, 1, 3, 1000]);
                let mut guarded = Guarded::new(len);
                ids.push(exchange.add(
                    (PeerId(0), 0, 0),
                    (Buffer::contiguous(guarded.start(), len), 4),
                    input.flag(),
                    port,
                ));
                memory.push(guarded);
            }
            (1, id) => _ = exchange.start(id, port),
            (2, id) => _ = exchange.ready(id, input.pick(&[0, 1, 2])..input.pick(&[2, 3, 4]), port),
            (3, id) => exchange.free(id, port),
            _ => forge(&mut input, (&[], 0), port),
        });
    }
}
