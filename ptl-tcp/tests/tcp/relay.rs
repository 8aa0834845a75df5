//! A relay on loopback between rank 0's dials and rank 1, which the test drives and can make misbehave.

use std::io::{ErrorKind, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::time::{Duration, Instant};

use rankwire_ptl::conformance::Rig;
use socket2::SockRef;

pub struct Relay {
    listener: TcpListener,
    target: SocketAddr,
    /// The dialler's side and the acceptor's.
    connections: Vec<[TcpStream; 2]>,
    /// All that rank 0 has sent.
    pub capture: Vec<u8>,
    /// The byte of the capture that is to be changed.
    pub change: Option<usize>,
}

impl Relay {
    /// Rank 0's first dial then comes here. Later ones of either rank go straight to the other.
    pub fn new(rig: &mut Rig) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let target = crate::listening::listener(&mut rig[1]);
        assert_eq!(target.ip(), Ipv4Addr::LOCALHOST);
        crate::listening::divert(rig, &listener);
        Self { listener, target, connections: Vec::new(), capture: Vec::new(), change: None }
    }

    /// Drives the ranks and the relay.
    #[track_caller]
    pub fn until(&mut self, rig: &mut Rig, what: &str, mut done: impl FnMut(&mut Rig) -> bool) {
        let deadline = Instant::now() + Duration::from_secs(60);
        while !done(rig) {
            let failures = [0, 1].map(|rank| rig[rank].sink.failures.clone());
            assert!(Instant::now() < deadline, "waited in vain until {what}: {failures:?}");
            rig.nodes.iter_mut().for_each(|node| _ = node.poll(true));
            self.forward();
            std::thread::yield_now();
        }
    }

    /// Resets its connections, with whatever is in them.
    pub fn reset(&mut self) {
        for stream in self.connections.drain(..).flatten() {
            SockRef::from(&stream).set_linger(Some(Duration::ZERO)).unwrap();
        }
    }

    /// Sends bytes to a rank, as if from the other.
    pub fn inject(&self, rank: usize, bytes: &[u8]) {
        (&self.connections[0][rank]).write_all(bytes).unwrap();
    }

    fn forward(&mut self) {
        if let Ok((dialler, _)) = self.listener.accept() {
            let pair = [dialler, TcpStream::connect(self.target).unwrap()];
            pair.iter().for_each(|it| it.set_nonblocking(true).and(it.set_nodelay(true)).unwrap());
            self.connections.push(pair);
        }
        let Self { connections, capture, change, .. } = self;
        connections.retain(|pair| {
            (0..2).all(|from| {
                let mut bytes = Vec::new();
                let read = (&pair[from]).read_to_end(&mut bytes);
                if from == 0 {
                    let at = change.and_then(|at| at.checked_sub(capture.len()));
                    capture.extend(&bytes);
                    at.and_then(|at| bytes.get_mut(at)).into_iter().for_each(|byte| *byte ^= 1);
                }
                (&pair[1 - from]).write_all(&bytes).is_ok()
                    && read.is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
            })
        });
    }
}
