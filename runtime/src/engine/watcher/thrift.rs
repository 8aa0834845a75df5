//! Whether work that a call has left behind can wait until a peer asks for it.
//!
//! Where a job fills the cores of one host, the watcher can only take the core from the computation, and there is
//! no wire to keep busy meanwhile. That is of use to a peer that waits, and to nobody else. So the watcher dozes
//! on, and a rank whose wait lasts *summons* it. After a summons it *hurries* for a while, as on any other host.
//!
//! A summons that is lost delays the work until the end of the doze.

use std::io::Write;
use std::os::fd::{AsRawFd, RawFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use nix::time::{ClockId, clock_gettime};
use rankwire_bootstrap::Facts;
use rankwire_ptl_shm::Board;

use super::{DOZE, TICK};

/// A hurry is twice as long as the last one if its cause comes soon after that, up to this.
const LONGEST_HURRY: Duration = Duration::from_millis(512);

pub struct Thrift {
    board: Board,
    /// Summonses come on it, and leave by it.
    socket: UnixDatagram,
    job: u64,
    history: Mutex<History>,
}

struct History {
    hurry: Hurry,
    /// When a call left work behind, until the next wait.
    left: Option<Instant>,
    /// A time at most a tick before that, and the processor time that had been used by then.
    used: (Instant, Duration),
}

struct Hurry {
    until: Instant,
    length: Duration,
}

impl Hurry {
    fn begin(&mut self, now: Instant) {
        let is_soon = now < self.until + self.length.max(8 * DOZE);
        self.length = if is_soon { (2 * self.length).clamp(DOZE, LONGEST_HURRY) } else { DOZE };
        self.until = now + self.length;
    }
}

fn processor_time() -> Duration {
    clock_gettime(ClockId::CLOCK_PROCESS_CPUTIME_ID).map_or(Duration::ZERO, Duration::from)
}

/// The name is text, as other programs read it in `/proc/net/unix`. Making it allocates nothing.
fn address(job: u64, rank: u32) -> Option<SocketAddr> {
    let mut name = [0; 40];
    write!(&mut name[..], "rankwire-watch.{job:016x}.{rank:08x}").ok()?;
    SocketAddr::from_abstract_name(name).ok()
}

impl Thrift {
    /// `None` where the watcher should always hurry. Then it does so in every rank of the job.
    pub fn new(facts: &Facts) -> Option<Self> {
        let commons =
            facts.commons.filter(|_| facts.one_host && !facts.crowded && facts.size == facts.cores)?;
        let board = Board::open(commons, facts.rank, facts.size).ok()?;
        let socket = UnixDatagram::bind_addr(&address(facts.id, facts.rank)?).ok()?;
        socket.set_nonblocking(true).ok()?;
        board.end_wait();
        let now = Instant::now();
        let hurry = Hurry { until: now, length: Duration::ZERO };
        let history = Mutex::new(History { hurry, left: None, used: (now, processor_time()) });
        Some(Self { board, socket, job: facts.id, history })
    }

    fn history(&self) -> MutexGuard<'_, History> {
        self.history.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Says that a call leaves work behind. Returns whether that can wait for a summons.
    pub fn leave(&self) -> bool {
        let (mut history, now) = (self.history(), Instant::now());
        if now < history.hurry.until || !self.board.post_note() {
            return false;
        }
        history.left = Some(now);
        if now > history.used.0 + TICK {
            history.used = (now, processor_time());
        }
        true
    }

    /// Says that the work is seen to. Returns whether the watcher may doze, as far as this rank knows.
    pub fn come_back(&self, now: Instant) -> bool {
        let mut history = self.history();
        if let Some(left) = history.left.take() {
            self.board.remove_note();
            // The program has slept, so the watcher could have had the core for nothing.
            let absence = now.saturating_duration_since(left);
            if absence > 2 * TICK && processor_time().saturating_sub(history.used.1) < absence / 2 {
                history.hurry.begin(now);
            }
        }
        now >= history.hurry.until
    }

    /// Whether no rank waits.
    pub fn is_calm(&self) -> bool {
        self.board.is_calm()
    }

    pub fn begin_wait(&self) {
        self.board.begin_wait(|rank| {
            let _ = address(self.job, rank).map(|address| self.socket.send_to_addr(&[], &address));
        });
    }

    pub fn end_wait(&self) {
        self.board.end_wait();
    }

    /// It is readable while a summons waits.
    pub fn fd(&self) -> RawFd {
        self.socket.as_raw_fd()
    }

    pub fn take_summons(&self) {
        let _ = self.socket.recv(&mut []);
        self.history().hurry.begin(Instant::now());
    }
}

#[cfg(test)]
mod tests {
    use std::os::fd::AsFd;

    use rankwire_bootstrap::{Job, commons};

    use super::*;
    use crate::engine::descriptors::Descriptors;

    fn full_host() -> Facts {
        let file = Box::leak(Box::new(commons::create().unwrap()));
        Facts {
            size: 2,
            cores: 2,
            commons: Some((*file).as_fd()),
            ..Job::from_env().unwrap().facts().clone()
        }
    }

    fn is_summoned(thrift: &Thrift) -> bool {
        let mut descriptors = Descriptors::default();
        descriptors.set_summons(Some(thrift.fd()));
        descriptors.wait(None, None, Some(Duration::ZERO)).summons
    }

    #[test]
    fn a_waiter_summons_only_a_rank_that_is_away_with_work() {
        let facts = full_host();
        let [away, waiter] = [0, 1].map(|rank| Thrift::new(&Facts { rank, ..facts.clone() }).unwrap());
        let start = Instant::now();
        assert!(away.leave() && away.come_back(start));
        waiter.begin_wait();
        assert!(!is_summoned(&away) && !away.leave());
        waiter.end_wait();
        assert!(away.leave());
        waiter.begin_wait();
        assert!(is_summoned(&away) && !is_summoned(&waiter));
        let before = Instant::now();
        away.take_summons();
        assert!(!is_summoned(&away) && !away.come_back(before));
    }

    #[test]
    fn a_rank_that_slept_while_it_was_away_hurries() {
        let facts = full_host();
        let [away, _other] = [0, 1].map(|rank| Thrift::new(&Facts { rank, ..facts.clone() }).unwrap());
        assert!(away.leave() && !away.come_back(Instant::now() + Duration::from_secs(3600)));
        assert!(!away.leave());
    }

    #[test]
    fn the_name_of_its_socket_is_text() {
        let address = address(u64::MAX, 10).unwrap();
        assert_eq!(address.as_abstract_name().unwrap(), b"rankwire-watch.ffffffffffffffff.0000000a");
    }

    #[test]
    fn a_spare_core_or_another_host_rules_thrift_out() {
        assert!(Thrift::new(&Facts { cores: 3, ..full_host() }).is_none());
        assert!(Thrift::new(&Facts { one_host: false, ..full_host() }).is_none());
    }

    #[test]
    fn hurries_grow_while_their_causes_keep_coming() {
        let mut hurry = Hurry { until: Instant::now(), length: Duration::ZERO };
        let lengths = [0, 1, 60, 1, 1, 1, 1, 500, 520, 70].map(|pause| {
            hurry.begin(hurry.until + Duration::from_millis(pause));
            hurry.length.as_millis()
        });
        assert_eq!(lengths, [8, 16, 32, 64, 128, 256, 512, 512, 8, 8]);
    }
}
