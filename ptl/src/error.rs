/// What went wrong in a transport or its settings, in words for the user.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl Error {
    /// An error that says `message`: the cause, and what to try.
    pub fn new(message: impl Into<String>) -> Self {
        Self(message.into())
    }

    /// An error that says what was being done, and then why it failed.
    pub fn during(action: impl std::fmt::Display, cause: impl std::fmt::Display) -> Self {
        Self(format!("{action}: {cause}"))
    }
}
