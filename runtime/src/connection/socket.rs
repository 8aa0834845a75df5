//! Binding and dialling the sockets that clients register on.

use std::fs::{self, Metadata, Permissions};
use std::io::{self, ErrorKind};
use std::net::ToSocketAddrs;
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::path::PathBuf;
use std::time::Duration;

use nix::sys::socket::{getsockopt, sockopt::PeerCredentials};
use socket2::{SockAddr, Socket, TcpKeepalive, Type};

use super::endpoint::{Address, Terms};

const KEEPALIVE: TcpKeepalive =
    TcpKeepalive::new().with_time(Duration::from_secs(10)).with_interval(Duration::from_secs(5));

/// A socket that listens, and does not block.
pub struct Bound {
    pub socket: Socket,
    file: Option<(PathBuf, Metadata)>,
}

impl Bound {
    pub fn new(address: &Address, terms: &Terms) -> io::Result<Self> {
        first_success(address, |target| {
            let mut bound = Self { socket: Socket::new(target.domain(), Type::STREAM, None)?, file: None };
            if !target.is_unix() {
                bound.socket.set_reuse_address(true)?;
            }
            if let Err(error) = bound.socket.bind(target) {
                remove_stale(target, error)?;
                bound.socket.bind(target)?;
            }
            if let Some(path) = target.as_pathname() {
                bound.file = Some((std::path::absolute(path)?, fs::symlink_metadata(path)?));
                fs::set_permissions(
                    path,
                    Permissions::from_mode(if terms.same_user { 0o600 } else { 0o666 }),
                )?;
            }
            bound.socket.listen(libc::SOMAXCONN)?;
            bound.socket.set_nonblocking(true)?;
            Ok(bound)
        })
    }

    /// The address for clients, where it differs from the one that was asked for.
    pub fn published(&self, host: &str) -> Option<String> {
        let local = self.socket.local_addr().ok()?.as_socket()?;
        Some(if local.ip().is_unspecified() {
            format!("tcp:{host}:{}", local.port())
        } else {
            format!("tcp:{local}")
        })
    }
}

impl Drop for Bound {
    fn drop(&mut self) {
        if let Some((path, ours)) = &self.file
            && fs::symlink_metadata(path).is_ok_and(|now| (now.dev(), now.ino()) == (ours.dev(), ours.ino()))
        {
            let _ = fs::remove_file(path);
        }
    }
}

/// Removes the socket file of a server that is gone, if that is why a bind failed with `error`.
fn remove_stale(target: &SockAddr, error: io::Error) -> io::Result<()> {
    let Some(path) = target.as_pathname().filter(|_| error.kind() == ErrorKind::AddrInUse) else {
        return Err(error);
    };
    if !fs::symlink_metadata(path)?.file_type().is_socket() {
        return Err(io::Error::other("a file that is not a socket has that name"));
    }
    let probe = Socket::new(target.domain(), Type::STREAM.nonblocking(), None)?;
    match probe.connect(target) {
        Err(error) if error.kind() == ErrorKind::ConnectionRefused => fs::remove_file(path),
        Err(error) if error.kind() != ErrorKind::WouldBlock => Err(error),
        _ => Err(io::Error::other("another server listens there")),
    }
}

pub fn dial(address: &Address, timeout: Duration) -> io::Result<Socket> {
    first_success(address, |target| {
        let socket = Socket::new(target.domain(), Type::STREAM, None)?;
        if target.is_unix() {
            // This bounds the wait for room in the server's queue.
            socket.set_write_timeout(Some(timeout))?;
            while let Err(error) = socket.connect(target) {
                if error.kind() != ErrorKind::Interrupted {
                    return Err(error);
                }
            }
        } else {
            socket.connect_timeout(target, timeout)?;
        }
        Ok(socket)
    })
}

/// Readies a socket that has just connected, and checks the user at its other end.
pub fn admit(socket: &Socket, terms: &Terms) -> io::Result<()> {
    if terms.same_user {
        let (theirs, ours) = (getsockopt(socket, PeerCredentials)?.uid(), nix::unistd::geteuid().as_raw());
        if theirs != ours {
            let problem = format!("the server runs as user {theirs} and this program as user {ours}");
            return Err(io::Error::other(format!("{problem}; use `any_user` and a secret on both ends")));
        }
    } else if !socket.local_addr()?.is_unix() {
        socket.set_tcp_nodelay(true)?;
        socket.set_tcp_keepalive(&KEEPALIVE)?;
    }
    Ok(())
}

fn first_success<T>(address: &Address, attempt: impl Fn(&SockAddr) -> io::Result<T>) -> io::Result<T> {
    match *address {
        Address::Unix(ref target) => attempt(target),
        Address::Tcp(host, port) => {
            let none = Err(io::Error::other("the host has no address"));
            (host, port)
                .to_socket_addrs()?
                .fold(none, |so_far, target| so_far.or_else(|_| attempt(&target.into())))
        }
    }
}
