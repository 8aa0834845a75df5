//! What the command says and returns when something goes wrong.

use serde::{Deserialize, Serialize};

/// A message for the user, and the exit code that goes with it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    pub code: u8,
    pub message: String,
}

impl Failure {
    pub fn new(message: impl Into<String>) -> Self {
        Self::with_code(1, message)
    }

    /// A mistake in the command line or in a file that it names.
    pub fn usage(message: impl Into<String>) -> Self {
        Self::with_code(2, message)
    }

    pub fn with_code(code: u8, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }
}

impl From<rankwire_runtime::Error> for Failure {
    fn from(error: rankwire_runtime::Error) -> Self {
        Self::new(error.to_string())
    }
}

/// Escapes the control characters in foreign text, so that it cannot drive a terminal.
pub fn printable(text: &str) -> String {
    text.chars()
        .map(|c| if c.is_control() && c != '\t' { c.escape_default().to_string() } else { c.into() })
        .collect()
}
