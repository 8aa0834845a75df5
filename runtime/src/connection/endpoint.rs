//! Where a server listens, and who may connect.

use std::env::{self, VarError};

use rankwire_connect::port::{Address, Terms};
use rankwire_p2p::{Error, ErrorKind};
use rankwire_ptl::{LinkPolicy, Secret};

/// The variable that holds the secret, unless the program gives one.
pub const SECRET_VARIABLE: &str = "RANKWIRE_SECRET";

const SHORTEST_SECRET: usize = 16;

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

impl Endpoint {
    pub(crate) fn parse(&self, policy: LinkPolicy) -> Result<(Address<'_>, Terms), Error> {
        let address = Address::parse(&self.address).map_err(|problem| {
            let shown: String = self.address.chars().take(Address::LONGEST).collect();
            Error::new(ErrorKind::InvalidArgument, format!("the address {shown:?} {problem}"))
        })?;
        let same_user = matches!(address, Address::Unix(_)) && !self.any_user;
        let secret = if same_user { String::new() } else { self.secret()? };
        let key = Secret(blake3::derive_key("rankwire connection secret", secret.as_bytes()));
        Ok((address, Terms { key, same_user, policy }))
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
