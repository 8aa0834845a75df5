//! What a rank and a module tell each other about a core that several ranks share.

/// What a rank does with its core.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stance {
    /// It wants the core, or may come to without this module's knowing.
    Busy,
    /// Its last turn moved nothing, and only a peer on this module can change that.
    Idle,
    /// The same, but it has kept the core for long because nobody seemed to want it.
    Disappointed,
}

/// Which other ranks of the job want the caller's core.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Demand {
    /// The module cannot say.
    Unknown,
    /// The caller has only now become idle, and has to take one more turn before it asks again.
    Unsettled,
    /// All are idle.
    Nobody,
    /// One has work.
    One,
    /// More do.
    Several,
}
