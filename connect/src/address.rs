//! A port's address, and listening there.

use std::ffi::OsStr;
use std::fs::{self, Metadata, Permissions};
use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::path::PathBuf;

use socket2::{SockAddr, Socket, Type};

use crate::options::{Options, Purpose};
use crate::socket;

/// Where a server listens.
pub enum Address<'a> {
    /// A path, or an abstract name.
    Unix(SockAddr),
    /// A host, by name or number, and a port.
    Tcp(&'a str, u16),
}

impl<'a> Address<'a> {
    /// No text is longer.
    pub const LONGEST: usize = 300;

    /// Reads `unix:PATH`, `unix:@NAME` or `tcp:HOST:PORT`. The error completes "the address ...".
    pub fn parse(text: &'a str) -> Result<Self, &'static str> {
        if text.len() > Self::LONGEST {
            return Err("is too long");
        }
        if text.contains('\0') {
            return Err("holds a null byte");
        }
        match text.trim().split_once(':') {
            Some(("unix", "" | "@")) => Err("has no path; write unix:PATH"),
            Some(("unix", path)) => {
                let path = path.strip_prefix('@').map_or_else(|| path.into(), |name| format!("\0{name}"));
                let too_long = "has a path longer than the 107 bytes that a Unix socket allows";
                SockAddr::unix(OsStr::new(&path)).map(Self::Unix).map_err(|_| too_long)
            }
            Some(("tcp", rest)) => {
                let (host, port) = rest.rsplit_once(':').ok_or("has no port; write tcp:HOST:PORT")?;
                let port = port.parse().map_err(|_| "has a port that is not from 0 to 65535")?;
                match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')).unwrap_or(host) {
                    "" => Err("has no host; tcp:[::]:PORT listens on every interface"),
                    host => Ok(Self::Tcp(host, port)),
                }
            }
            _ => Err("is neither unix:PATH nor tcp:HOST:PORT"),
        }
    }

    pub(crate) fn resolve(&self) -> io::Result<Vec<SockAddr>> {
        match *self {
            Self::Unix(ref path) => Ok(vec![path.clone()]),
            Self::Tcp(host, port) => Ok((host, port).to_socket_addrs()?.map(SockAddr::from).collect()),
        }
    }

    /// Listens at the first of its addresses that this host has.
    pub(crate) fn listen(&self, options: &Options) -> io::Result<(Socket, Option<SocketFile>)> {
        let mut targets = self.resolve()?;
        // `[::]` stands for every interface, also where there is only IPv4.
        let wildcard = targets
            .iter()
            .filter_map(SockAddr::as_socket)
            .find(|at| at.is_ipv6() && at.ip().is_unspecified());
        targets
            .extend(wildcard.map(|at| SockAddr::from(SocketAddr::from((Ipv4Addr::UNSPECIFIED, at.port())))));
        let mut outcome = Err(io::Error::other("the host has no address"));
        for target in &targets {
            outcome = listen(target, options);
            if !outcome.as_ref().is_err_and(socket::is_absent) {
                break;
            }
        }
        outcome
    }
}

fn listen(target: &SockAddr, options: &Options) -> io::Result<(Socket, Option<SocketFile>)> {
    let (socket, mut file) = (socket::open(target, options)?, None);
    if !target.is_unix() {
        socket.set_reuse_address(true)?;
    }
    if target.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    if let Err(error) = socket.bind(target) {
        remove_stale(target, error)?;
        socket.bind(target)?;
    }
    if let Some(path) = target.as_pathname() {
        file = Some(SocketFile(std::path::absolute(path)?, fs::symlink_metadata(path)?));
        let is_private = options.purpose == Purpose::Port { same_user: true };
        fs::set_permissions(path, Permissions::from_mode(if is_private { 0o600 } else { 0o666 }))?;
    }
    socket.listen(libc::SOMAXCONN)?;
    Ok((socket, file))
}

/// The file of a Unix socket. It is removed on drop, unless another has taken its name.
pub(crate) struct SocketFile(PathBuf, Metadata);

impl Drop for SocketFile {
    fn drop(&mut self) {
        let Self(path, ours) = self;
        if fs::symlink_metadata(&path).is_ok_and(|now| (now.dev(), now.ino()) == (ours.dev(), ours.ino())) {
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
