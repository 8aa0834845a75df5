//! Where a server listens, and who may connect.

use std::env::{self, VarError};
use std::ffi::OsStr;

use rankwire_ptl::Secret;
use socket2::SockAddr;

use crate::{Error, ErrorKind};

/// The variable that holds the secret, unless the program gives one.
pub const SECRET_VARIABLE: &str = "RANKWIRE_SECRET";

const SHORTEST_SECRET: usize = 16;
const LONGEST_ADDRESS: usize = 300;

/// An address, and the terms for using it. Mistakes show when it is used.
#[derive(Clone, Default)]
pub struct Endpoint {
    /// `unix:PATH`, `unix:@NAME` or `tcp:HOST:PORT`.
    pub address: String,
    /// In place of [`SECRET_VARIABLE`].
    pub secret: Option<String>,
    /// On a Unix socket, whether the secret decides who may connect, rather than the user id.
    pub any_user: bool,
}

pub(super) enum Address<'a> {
    Unix(SockAddr),
    Tcp(&'a str, u16),
}

/// What the other end of a line must show.
#[derive(Clone)]
pub(super) struct Terms {
    pub key: Secret,
    pub same_user: bool,
}

impl Endpoint {
    pub(super) fn parse(&self) -> Result<(Address<'_>, Terms), Error> {
        let address = self.split().map_err(|problem| {
            let shown: String = self.address.chars().take(LONGEST_ADDRESS).collect();
            Error::new(ErrorKind::InvalidArgument, format!("the address {shown:?} {problem}"))
        })?;
        let same_user = matches!(address, Address::Unix(_)) && !self.any_user;
        let secret = if same_user { String::new() } else { self.secret()? };
        let key = Secret(blake3::derive_key("rankwire connection secret", secret.as_bytes()));
        Ok((address, Terms { key, same_user }))
    }

    fn split(&self) -> Result<Address<'_>, &'static str> {
        if self.address.len() > LONGEST_ADDRESS {
            return Err("is too long");
        }
        if self.address.contains('\0') {
            return Err("holds a null byte");
        }
        match self.address.trim().split_once(':') {
            Some(("unix", "" | "@")) => Err("has no path; write unix:PATH"),
            Some(("unix", path)) => {
                let path = path.strip_prefix('@').map_or_else(|| path.into(), |name| format!("\0{name}"));
                let too_long = "has a path longer than the 107 bytes that a Unix socket allows";
                SockAddr::unix(OsStr::new(&path)).map(Address::Unix).map_err(|_| too_long)
            }
            Some(("tcp", rest)) => {
                let (host, port) = rest.rsplit_once(':').ok_or("has no port; write tcp:HOST:PORT")?;
                let port = port.parse().map_err(|_| "has a port that is not from 0 to 65535")?;
                match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')).unwrap_or(host) {
                    "" => Err("has no host; tcp:0.0.0.0:PORT listens on every interface"),
                    host => Ok(Address::Tcp(host, port)),
                }
            }
            _ => Err("is neither unix:PATH nor tcp:HOST:PORT"),
        }
    }

    fn secret(&self) -> Result<String, Error> {
        let refusal = |problem: String| {
            let advice = format!(
                "set {SECRET_VARIABLE} on both ends to the same text of {SHORTEST_SECRET} characters or more"
            );
            Error::new(ErrorKind::Setting, format!("{} {problem}; {advice}", self.address.trim()))
        };
        let secret = match self.secret.clone().map_or_else(|| env::var(SECRET_VARIABLE), Ok) {
            Ok(secret) => secret,
            Err(VarError::NotPresent) => String::new(),
            Err(VarError::NotUnicode(_)) => return Err(refusal("has a secret that is not UTF-8".into())),
        };
        // It may have been read from a file.
        let secret = secret.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
        match secret.chars().count() {
            0 => Err(refusal("needs a secret".into())),
            len @ ..SHORTEST_SECRET => Err(refusal(format!("has a secret of only {len} characters"))),
            _ => Ok(secret.into()),
        }
    }
}
