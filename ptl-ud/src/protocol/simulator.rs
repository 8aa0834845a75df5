//! Two sessions on a seeded network that loses, repeats and reorders datagrams, in virtual time.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::time::{Duration, Instant};

use fastrand::Rng;
use rankwire_ptl::{Error, Header, PeerId, Placement, Sink, Token};

use super::*;

type Frame = (Header, Vec<u8>);
/// A datagram's arrival, order of sending, receiver and bytes.
type InTransit = (Instant, u64, usize, Vec<u8>);

const LATENCY: Duration = Duration::from_micros(20);
const ETHERNET: Limits = Limits { mtu: 1472, segments: MAX_SEGMENTS, bytes: 1 << 20 };

#[derive(Clone, Copy, Debug, Default)]
struct Weather {
    loss: f32,
    duplication: f32,
    /// The share of datagrams that are late, by up to fifty times the latency.
    reordering: f32,
    /// The share that the sender's own medium has no room for.
    refusal: f32,
}

/// Places the payloads of the frames whose header starts with an odd byte.
#[derive(Default)]
struct Inbox {
    frames: Vec<Frame>,
    placing: Option<Frame>,
}

// SAFETY: a placement is a vector of the payload's length, which is left alone until `landed`.
unsafe impl Sink for Inbox {
    fn frame(&mut self, _: PeerId, header: &Header, payload: &[u8]) -> bool {
        assert!(self.placing.is_none());
        self.frames.push((*header, payload.to_vec()));
        true
    }

    fn place(&mut self, _: PeerId, header: &Header, len: usize) -> Option<Placement> {
        (header[0] % 2 == 1).then(|| Placement {
            destination: self.placing.insert((*header, vec![0; len])).1.as_mut_ptr(),
            token: Token(7),
        })
    }

    fn landed(&mut self, token: Token, whole: bool) {
        assert_eq!((token, whole), (Token(7), true));
        self.frames.push(self.placing.take().unwrap());
    }

    fn returned(&mut self, _: Token, _: Result<(), Error>) {
        unreachable!("a session borrows nothing");
    }

    fn up(&mut self, _: PeerId) {
        unreachable!("a session reports only frames");
    }

    fn failed(&mut self, _: PeerId, _: Error) {
        unreachable!("a session reports only frames");
    }
}

struct End {
    session: Session,
    mtu: u32,
    outbox: VecDeque<Frame>,
    inbox: Inbox,
    tally: Tally,
    /// Until then it does nothing, and what is sent to it is lost.
    stopped_until: Instant,
}

impl End {
    fn take_in(&mut self, now: Instant, datagram: &[u8]) -> Result<(), Error> {
        let Some(packet) = Packet::parse(datagram) else { return Ok(()) };
        self.session.handle_packet(now, &packet, &mut self.inbox, &mut self.tally)
    }
}

struct Network {
    rng: Rng,
    weather: Weather,
    start: Instant,
    now: Instant,
    ends: [End; 2],
    wire: BinaryHeap<Reverse<InTransit>>,
    sent: u64,
    lost: u64,
}

impl Network {
    /// Both ends' counters are about to wrap: one as unsigned, one as signed.
    fn new(seed: u64, weather: Weather, limits: [Limits; 2]) -> Self {
        let (mut rng, now) = (Rng::with_seed(seed), Instant::now());
        let flows = [u32::MAX, u32::MAX / 2].map(|top| Flow { tag: 1, first: top - rng.u32(..50) });
        let ends = [0, 1].map(|me| End {
            session: Session::new(
                PeerId(0),
                flows[me],
                flows[1 - me],
                limits[me].shared_with(limits[1 - me]),
                limits[me],
            ),
            mtu: limits[me].mtu,
            outbox: VecDeque::new(),
            inbox: Inbox::default(),
            tally: Tally::default(),
            stopped_until: now,
        });
        Self { rng, weather, start: now, now, ends, wire: BinaryHeap::new(), sent: 0, lost: 0 }
    }

    fn queue(&mut self, from: usize, count: usize, len: impl Fn(&mut Rng) -> usize) -> Vec<Frame> {
        let frame = |_| {
            let mut payload = vec![0; len(&mut self.rng)];
            self.rng.fill(&mut payload);
            (self.rng.u128(..).to_le_bytes(), payload)
        };
        let frames: Vec<_> = (0..count).map(frame).collect();
        self.ends[from].outbox.extend(frames.iter().cloned());
        frames
    }

    /// Runs until nothing is left to happen, and gives the virtual time since the start.
    fn settle(&mut self) -> Duration {
        loop {
            let refused = self.drive(0) | self.drive(1);
            let timers =
                self.ends.iter().filter_map(|end| Some(end.session.deadline()?.max(end.stopped_until)));
            let arrival = self.wire.peek().map(|Reverse(datagram)| datagram.0);
            let Some(next) = timers.chain(arrival).chain(refused.then(|| self.now + LATENCY)).min() else {
                assert!(self.ends.iter().all(|end| end.session.is_settled() && end.outbox.is_empty()));
                return self.now - self.start;
            };
            self.now = next;
            assert!(self.now - self.start < Duration::from_secs(600), "no end in sight");
            while self.wire.peek().is_some_and(|Reverse(datagram)| datagram.0 <= self.now) {
                let Reverse((_, _, to, datagram)) = self.wire.pop().unwrap();
                assert!(datagram.len() <= self.ends[to].mtu as usize);
                if self.now >= self.ends[to].stopped_until {
                    self.ends[to].take_in(self.now, &datagram).unwrap();
                }
            }
        }
    }

    /// Gives one end a turn, and says whether its medium refused a datagram.
    fn drive(&mut self, me: usize) -> bool {
        let end = &mut self.ends[me];
        if self.now < end.stopped_until {
            return false;
        }
        while let Some((header, payload)) = end.outbox.front()
            && end.session.push(header, payload, &mut end.tally).is_some()
        {
            end.outbox.pop_front();
        }
        end.session.handle_timeout(self.now, &mut end.tally);
        while let Some(transmit) = end.session.poll_transmit(self.now, &mut end.tally) {
            if self.rng.f32() < self.weather.refusal {
                end.session.take_back(&transmit);
                return true;
            }
            self.sent += 1;
            if self.rng.f32() < self.weather.loss {
                self.lost += 1;
                continue;
            }
            for _ in 0..=u8::from(self.rng.f32() < self.weather.duplication) {
                let late = if self.rng.f32() < self.weather.reordering { self.rng.u32(1..50) } else { 0 };
                let datagram = end.session.parts(&transmit).concat();
                self.wire.push(Reverse((self.now + LATENCY * (1 + late), self.sent, 1 - me, datagram)));
            }
        }
        false
    }
}

#[test]
fn frames_arrive_once_and_in_order_in_any_weather() {
    let (mut lost, mut duplicates, mut out_of_order) = (0, 0, 0);
    for seed in 0..200 {
        let mut rng = Rng::with_seed(seed);
        let [loss, duplication, reordering, refusal] = [(); 4].map(|()| rng.u8(0..=3) as f32 / 10.0);
        let limits = [(); 2].map(|()| Limits {
            mtu: rng.choice([MIN_MTU, 1024, 1472, 4096, 65507]).unwrap(),
            segments: rng.choice([1, 7, 64, MAX_SEGMENTS, MAX_SEGMENTS]).unwrap(),
            bytes: rng.choice([4096, 100_000, 1 << 20]).unwrap(),
        });
        let mut network = Network::new(seed, Weather { loss, duplication, reordering, refusal }, limits);
        let len = |rng: &mut Rng| rng.usize(..1 << 16) >> rng.u8(..=16);
        let frames = [0, 1].map(|from| network.queue(from, 60, len));
        network.settle();
        for (to, end) in network.ends.iter().enumerate() {
            assert!(end.inbox.frames == frames[1 - to], "seed {seed}");
            duplicates += end.tally.duplicates;
            out_of_order += end.tally.out_of_order;
        }
        lost += network.lost;
    }
    assert!(lost > 1000 && duplicates > 1000 && out_of_order > 1000);
}

#[test]
fn nothing_is_sent_twice_on_a_clean_network() {
    let mut network = Network::new(1, Weather::default(), [ETHERNET; 2]);
    let frames = network.queue(0, 5000, |_| 1024);
    network.settle();
    assert!(network.ends[1].inbox.frames == frames);
    assert_eq!(network.ends[0].tally.retransmissions, 0);
}

#[test]
fn only_what_was_lost_is_sent_again_and_mostly_without_a_timeout() {
    let mut network = Network::new(2, Weather { loss: 0.1, ..Weather::default() }, [ETHERNET; 2]);
    let frames = network.queue(0, 20_000, |_| 1024);
    let took = network.settle();
    let Tally { retransmissions, timeouts, .. } = network.ends[0].tally;
    assert!(network.ends[1].inbox.frames == frames);
    assert!((1000..=network.lost).contains(&retransmissions), "{retransmissions} for {}", network.lost);
    assert!(timeouts < retransmissions / 3, "{timeouts} time-outs");
    assert!(took < Duration::from_secs(2), "{took:?} of virtual time");
}

#[test]
fn a_peer_that_is_stopped_for_a_minute_loses_nothing_and_is_not_flooded() {
    let mut network = Network::new(3, Weather::default(), [ETHERNET; 2]);
    network.ends[1].stopped_until += Duration::from_secs(60);
    let frames = network.queue(0, 3000, |_| 1024);
    let took = network.settle();
    assert!(network.ends[1].inbox.frames == frames);
    assert!(network.ends[0].tally.retransmissions < 200);
    assert_eq!(took.as_secs(), 60);
}

#[test]
fn a_reply_carries_the_acknowledgement() {
    let Network { ends: mut pair, now, .. } = Network::new(4, Weather::default(), [ETHERNET; 2]);
    for _ in 0..200 {
        let [from, to] = &mut pair;
        from.session.push(&[0; 16], b"ball", &mut from.tally).unwrap();
        let transmit = from.session.poll_transmit(now, &mut from.tally).unwrap();
        assert!(from.session.poll_transmit(now, &mut from.tally).is_none());
        to.take_in(now, &from.session.parts(&transmit).concat()).unwrap();
        pair.swap(0, 1);
    }
    assert_eq!(pair.map(|end| end.inbox.frames.len()), [100, 100]);
}

#[test]
fn the_remainder_completes_the_stream() {
    let mut network = Network::new(5, Weather { loss: 0.3, ..Weather::default() }, [ETHERNET; 2]);
    let frames = network.queue(0, 900, |_| 1024);
    network.drive(0);
    let Network { ends: [mut from, mut to], wire, now, .. } = network;
    wire.into_iter().for_each(|Reverse(datagram)| to.take_in(now, &datagram.3).unwrap());
    for transmit in from.session.remainder(now) {
        to.take_in(now, &from.session.parts(&transmit).concat()).unwrap();
    }
    assert!(to.inbox.frames == frames);
}

#[test]
fn damaged_datagrams_give_an_error_at_worst() {
    let mut errors = 0;
    for seed in 0..300 {
        let mut network = Network::new(seed, Weather::default(), [ETHERNET; 2]);
        for from in [0, 1] {
            network.queue(from, 40, |rng| rng.usize(..3000));
        }
        'life: for _ in 0..20 {
            network.drive(0);
            network.drive(1);
            network.now += Duration::from_millis(3);
            while let Some(Reverse((_, _, to, mut datagram))) = network.wire.pop() {
                if network.rng.u8(..4) == 0 {
                    let at = network.rng.usize(..datagram.len().min(HEAD_LEN + 20));
                    datagram[at] ^= 1 << network.rng.u8(..8);
                    datagram.truncate(network.rng.usize(..8 * datagram.len()));
                }
                if let Err(error) = network.ends[to].take_in(network.now, &datagram) {
                    assert!(error.to_string().contains("the limit is"), "{error}");
                    errors += 1;
                    break 'life;
                }
            }
        }
    }
    assert!(errors > 0);
}
