/// Why a rank could not join its job, or talk to its launcher.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The process has joined its job before.
    #[error("this process has already joined its job, which it can do only once")]
    AlreadyJoined,
    /// A launcher that offers neither PMI-1 nor PMIx started this process, and maybe others.
    #[error(
        "{launcher} started this process ({variable} is set) but offers neither PMI-1 nor PMIx, so it cannot find \
         the other ranks; {advice}"
    )]
    NoPmi {
        /// Who started it.
        launcher: &'static str,
        /// The variable that shows so.
        variable: &'static str,
        /// What to do about it.
        advice: &'static str,
    },
    /// `PMI_FD` names a descriptor that this process did not inherit.
    #[error(
        "PMI_FD={0} is not a socket from a launcher: a wrapper must leave that descriptor open, and a program \
         that a rank starts needs a job of its own, such as `rankwire run -n 1 PROGRAM`"
    )]
    NotInherited(String),
    /// The launcher offers PMIx, and its library cannot be loaded.
    #[error("the launcher speaks PMIx, whose library cannot be loaded: {0}")]
    NoPmixLibrary(String),
    /// A call of the PMIx library failed.
    #[error("cannot talk to the launcher: {0} failed with {1}")]
    Pmix(String, String),
    /// Under PMIx, another live process has joined as this rank.
    #[error(
        "another process has joined the job as this rank: a program that a rank starts needs a job of its own, \
         such as `rankwire run -n 1 PROGRAM`"
    )]
    PlaceTaken,
    /// Another launcher started this process, which wants what only ours can do.
    #[error("{0} needs `rankwire run`, and another launcher started this program; {1}")]
    ForeignLauncher(&'static str, &'static str),
    /// A lone process could not start a launcher.
    #[error(
        "cannot run {0:?}, which a program with no launcher needs in order to spawn: {1}; put it in PATH"
    )]
    NoLauncher(std::path::PathBuf, #[source] std::io::Error),
    /// A process that this lone one spawned has failed. The launcher has printed how.
    #[error("a spawned process has failed, and the job has the exit code {0}")]
    SpawnedFailed(i32),
    /// The other end of a channel closed it.
    #[error("the launcher has gone away")]
    LauncherGone,
    /// The launcher or a peer broke the protocol.
    #[error("cannot understand the launcher: {0}")]
    Protocol(String),
    /// A system call failed.
    #[error("cannot talk to the launcher: {0}")]
    Io(#[source] std::io::Error),
}

impl Error {
    /// The error for a value in the launcher's store that cannot be decoded.
    pub fn malformed(key: &str) -> Self {
        Self::Protocol(format!("the value of {key} is malformed; do all ranks use one version?"))
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        match error.kind() {
            std::io::ErrorKind::BrokenPipe | std::io::ErrorKind::ConnectionReset => Self::LauncherGone,
            _ => Self::Io(error),
        }
    }
}
