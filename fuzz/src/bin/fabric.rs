//! The libfabric transport: its side channel, and the window that orders its messages.

#[allow(unused_imports, reason = "the target uses a part of what the module exports")]
#[path = "../../../ptl-fabric/src/side/mod.rs"]
mod side;
#[path = "../../../ptl-fabric/src/transport/window.rs"]
mod transport;

use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use rankwire_fuzz::{Counterpart, Input, Pair, Target};
use rankwire_ptl::Site;
use rankwire_ptl::handshake::Role;
use side::{Channel, Greeting, Lobby};
use transport::{Prefix, Window};

fn main() {
    rankwire_fuzz::main(&[
        Target { name: "fabric-side", heap_kib: 256, run: side },
        Target { name: "fabric-window", heap_kib: 512, run: window },
    ]);
}

fn side(mut input: Input) {
    static LISTENER: LazyLock<TcpListener> = LazyLock::new(|| TcpListener::bind("127.0.0.1:0").unwrap());
    static LOBBY: LazyLock<Mutex<(Lobby, u32)>> = LazyLock::new(|| {
        let site = Site::new(Arc::new(Pair(0)), 2);
        Mutex::new((Lobby::open(Ipv4Addr::LOCALHOST.into(), &site, Duration::from_secs(30)).unwrap(), 0))
    });
    let ((lobby, calls), peer) = (&mut *LOBBY.lock().unwrap(), Pair(0).other());
    let role = input.pick(&[Role::Dialler, Role::Acceptor]);
    let (mut channel, mut greeting): (Option<Channel>, Option<Greeting>) = (None, None);
    let theirs = if role == Role::Dialler {
        let theirs = TcpStream::connect(lobby.address).unwrap();
        lobby.accept();
        *calls += 1;
        theirs
    } else {
        (channel, greeting) = lobby.dial(&peer, LISTENER.local_addr().unwrap()).ok().unzip();
        LISTENER.accept().unwrap().0
    };
    // Its reset leaves no port waiting.
    socket2::SockRef::from(&theirs).set_linger(Some(Duration::ZERO)).unwrap();
    theirs.set_nonblocking(true).and(theirs.set_nodelay(true)).unwrap();
    let mut counterpart = Counterpart::new(theirs, role, 0);
    while counterpart.speak(&mut input) {
        if channel.is_none() {
            channel = lobby.hear(*calls).and_then(|peer| lobby.admit(peer.id)).map(|(_, channel)| channel);
        }
        let Some(channel) = &mut channel else { continue };
        if channel.fill().is_err() {
            break;
        }
        match greeting.as_mut().map_or(Ok(true), |greeting| greeting.advance(channel, &peer)) {
            Ok(true) => greeting = None,
            Ok(false) => continue,
            Err(_) => break,
        }
        assert!(counterpart.proved);
        while let Ok(Some(_)) = channel.record() {}
    }
    // A caller that is still in the lobby goes when it is heard to have left.
    drop(counterpart);
    (0..8).for_each(|_| drop(lobby.hear(*calls)));
}

fn window(mut input: Input) {
    let mut window = Window::default();
    while let Some(step) = input.step(3) {
        if step == 0 && !window.is_full() {
            let prefix = window.send(Default::default(), input.number() as usize % (1 << 17));
            assert_eq!(Prefix::decode(&prefix.encode()), prefix);
            continue;
        }
        let (sequence, ack, frame) = (input.number() as u16, input.number() as u16, input.chunk());
        window.acknowledge(ack);
        if window.accept(sequence, frame.len()) {
            while window.next_kept().is_some() {}
        } else if window.keep(sequence, frame).is_err() {
            break;
        }
    }
}
