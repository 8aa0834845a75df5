//! Starting more processes, and the names by which programs find each other.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use rankwire_runtime::{self as runtime, Call, NameRequest};

use crate::{Communicator, Connection, Error, Result, World};

/// A program for [`World::spawn`].
#[derive(Clone, Debug)]
#[must_use]
pub struct Program(runtime::Program);

impl Program {
    /// One process of `command`, which is looked for as `rankwire run` does, in this process's working directory.
    pub fn new(command: impl Into<OsString>) -> Self {
        Self(runtime::Program { command: command.into(), ranks: 1, ..Default::default() })
    }

    /// Adds arguments.
    pub fn args(mut self, arguments: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.0.arguments.extend(arguments.into_iter().map(Into::into));
        self
    }

    /// Sets the number of processes.
    pub fn ranks(mut self, count: usize) -> Self {
        self.0.ranks = count.try_into().unwrap_or(u32::MAX);
        self
    }

    /// Puts them on hosts such as `"a:2,b"`, and not on those of the job.
    pub fn hosts(mut self, list: impl Into<String>) -> Self {
        self.0.hosts = Some(list.into());
        self
    }

    /// Sets their working directory.
    pub fn current_dir(mut self, directory: impl Into<PathBuf>) -> Self {
        self.0.directory = directory.into().into();
        self
    }

    /// Sets a variable, over those that every rank of the job gets.
    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.0.environment.push((name.into(), value.into()));
        self
    }
}

impl World {
    /// Starts `programs` as one new world of the job, and connects this rank alone to its ranks.
    ///
    /// It returns when all have called [`init`](crate::init). If one cannot be started, or ends before that, the
    /// others are ended, the error is [`Launcher`](crate::ErrorKind::Launcher), and the job goes on. A process
    /// with no launcher needs the `rankwire` command beside itself or in `PATH`.
    ///
    /// ```no_run
    /// let world = rankwire::init()?;
    /// if let Some(parent) = world.take_parents() {
    ///     parent.send(0, 0, &world.rank())?;
    /// } else {
    ///     let workers = world.spawn([rankwire::Program::new(std::env::current_exe().unwrap()).ranks(3)])?;
    ///     for rank in 0..workers.size() {
    ///         assert_eq!(workers.recv_vec::<usize>(rank, 0)?.0, [rank]);
    ///     }
    /// }
    /// world.finalize()?;
    /// # Ok::<(), rankwire::Error>(())
    /// ```
    #[track_caller]
    pub fn spawn(&self, programs: impl IntoIterator<Item = Program>) -> Result<Connection> {
        self.spawn_from(self.raw.comm_self(), 0, programs)
    }

    /// As [`World::spawn`], as a collective of `parents`, which are all connected. Only the `programs` of `root` count.
    #[track_caller]
    pub fn spawn_together(
        &self,
        parents: &Communicator,
        root: usize,
        programs: impl IntoIterator<Item = Program>,
    ) -> Result<Connection> {
        if !Arc::ptr_eq(parents.raw.worker(), self.raw.worker()) {
            return Err(Error::invalid_argument("the parents' communicator is of another world"));
        }
        self.spawn_from(&parents.raw, root.try_into().unwrap_or(i32::MAX), programs)
    }

    #[track_caller]
    fn spawn_from(
        &self,
        parents: &runtime::Comm,
        root: i32,
        programs: impl IntoIterator<Item = Program>,
    ) -> Result<Connection> {
        let programs = || Ok(programs.into_iter().map(|program| program.0).collect());
        Ok(Connection::new(self.raw.spawn((parents, root), programs, &Call::here("spawn"))?))
    }

    /// The connection to the processes that spawned this world, if any did. It is given once.
    pub fn take_parents(&self) -> Option<Connection> {
        self.raw.take_parents().map(Connection::new)
    }

    /// Makes `service` a name for `address`, until [`World::unpublish`] or the end of the job.
    ///
    /// The whole job finds it, and so do this user's other jobs whose launchers are on the same host.
    pub fn publish(&self, service: &str, address: &str) -> Result<()> {
        Ok(self
            .raw
            .serve_name(NameRequest::Publish { service: service.into(), port: address.into() })
            .map(drop)?)
    }

    /// Takes back a name that this job has published.
    pub fn unpublish(&self, service: &str, address: &str) -> Result<()> {
        Ok(self
            .raw
            .serve_name(NameRequest::Unpublish { service: service.into(), port: address.into() })
            .map(drop)?)
    }

    /// The address that was published as `service`, for [`World::connect`].
    pub fn look_up(&self, service: &str) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.raw.serve_name(NameRequest::LookUp(service.into()))?).into_owned())
    }
}
