//! Turns an assignment into processes.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use nix::fcntl::{F_SETFD, FdFlag, fcntl};
use nix::sched::CpuSet;
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::{SigSet, Signal};
use nix::unistd::{AccessFlags, Pid, access, getpid, getppid, setpgid, setsid};
use rankwire_bootstrap::{allowed_cpus, control};
use rankwire_diagnose::text::counted;
use rankwire_runtime::ptl::Settings;

use super::binding::Seats;
use super::{devices, library};
use crate::failure::Failure;
use crate::placement::{Binding, Machine};
use crate::process::{allow_descriptors, set_ignored};
use crate::protocol::{Assignment, Executable, Program};

/// Output, errors, PMI and control.
const DESCRIPTORS_PER_RANK: usize = 4;

/// A rank that has just started, with the agent's ends of its sockets.
pub struct Spawned {
    pub child: Child,
    pub pmi: UnixStream,
    pub control: UnixStream,
}

/// A program, found on this host.
struct Located {
    path: PathBuf,
    name: OsString,
    program: Program,
    environment: BTreeMap<OsString, OsString>,
    /// The names of the variables that the launcher sent, which nothing on this host replaces.
    chosen: BTreeSet<OsString>,
}

pub struct Spawner {
    host: String,
    world: Range<u32>,
    local_size: usize,
    own_sessions: bool,
    programs: BTreeMap<usize, Located>,
    pub seats: Seats,
    /// The variables of each share of the GPUs.
    gpus: Vec<Vec<(&'static str, String)>>,
    descriptor_limits: (libc::rlim_t, libc::rlim_t),
}

impl Spawner {
    /// Checks all that can be checked before any rank starts.
    pub fn new(assignment: &Assignment) -> Result<Self, Failure> {
        let (host, local_size) = (assignment.host.clone(), assignment.ranks.len());
        let hardware = &assignment.hardware;
        let seats_per_rank =
            hardware.binding.as_ref().map_or(0, |binding| binding.width().min(allowed_cpus().len()));
        let descriptor_limits = allow_descriptors(
            (DESCRIPTORS_PER_RANK + seats_per_rank) * local_size + 32,
            &format!("{} on {host}", counted(local_size, "rank")),
        )
        .map_err(Failure::new)?;
        let take = |binding: &Binding| {
            Seats::take(binding, &Machine::own(binding.needs_caches()), hardware.ranks_before, local_size)
                .map_err(|cause| Failure::usage(format!("cannot bind the ranks on {host}: {cause}")))
        };
        let seats = hardware.binding.as_ref().map(take).transpose()?.unwrap_or_default();
        let gpus = hardware.gpus.iter().map(|gpus| devices::gpu_variables(gpus)).collect::<Result<_, _>>();
        let gpus = gpus.map_err(|cause| Failure::new(format!("on {host}, {cause}")))?;
        let mut programs = BTreeMap::new();
        for &(_, index) in &assignment.ranks {
            if let std::collections::btree_map::Entry::Vacant(entry) = programs.entry(index) {
                entry.insert(locate(assignment, &assignment.programs[index])?);
            }
        }
        Ok(Self {
            host,
            world: assignment.world.clone(),
            local_size,
            programs,
            seats,
            gpus,
            descriptor_limits,
            own_sessions: assignment.own_sessions,
        })
    }

    pub fn spawn(&self, rank: u32, local_rank: usize, program: usize) -> Result<Spawned, Failure> {
        let located = &self.programs[&program];
        self.try_spawn(rank, local_rank, located).map_err(|error| {
            let (code, advice) = match error.kind() {
                ErrorKind::NotFound => {
                    (127, "; its interpreter is missing, or its #! line ends in a carriage return")
                }
                ErrorKind::WouldBlock => (1, "; raise the limit on processes (`ulimit -u`)"),
                _ => (126, ""),
            };
            Failure::with_code(
                code,
                format!("cannot start {:?} on {}: {error}{advice}", located.name, self.host),
            )
        })
    }

    fn try_spawn(&self, rank: u32, local_rank: usize, located: &Located) -> io::Result<Spawned> {
        let ((pmi, ranks_pmi), (control, ranks_control)) = (UnixStream::pair()?, UnixStream::pair()?);
        let cpu_set = |cpus: &Vec<usize>| {
            cpus.iter().try_fold(CpuSet::new(), |mut set, &cpu| set.set(cpu).map(|()| set))
        };
        let mask = self.seats.masks.get(local_rank).map(cpu_set).transpose()?;
        let gpus = self.gpus.iter().cycle().nth(local_rank).into_iter().flatten();
        let (world_rank, size) = ((rank - self.world.start) as usize, self.world.len());
        let numbers = [
            (control::JOB_RANK_VARIABLE, rank as usize),
            ("RANKWIRE_RANK", world_rank),
            ("RANKWIRE_SIZE", size),
            ("RANKWIRE_LOCAL_RANK", local_rank),
            ("RANKWIRE_LOCAL_SIZE", self.local_size),
            ("PMI_RANK", world_rank),
            ("PMI_SIZE", size),
            ("PMI_FD", ranks_pmi.as_raw_fd() as usize),
            (control::FD_VARIABLE, ranks_control.as_raw_fd() as usize),
        ];
        let mut command = Command::new(&located.path);
        command.arg0(&located.name).args(&located.program.arguments).current_dir(&located.program.directory);
        command
            .env_clear()
            .envs(&located.environment)
            .envs(gpus.filter(|(name, _)| !located.chosen.contains(OsStr::new(name))).cloned())
            .envs(numbers.map(|(name, number)| (name, number.to_string())));
        command.stdin(if rank == 0 { Stdio::piped() } else { Stdio::null() });
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        let (agent, (soft, hard), own_session) = (getpid(), self.descriptor_limits, self.own_sessions);
        let prepare = move || {
            if own_session { setsid().map(drop) } else { setpgid(Pid::from_raw(0), Pid::from_raw(0)) }?;
            nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?;
            if getppid() != agent {
                return Err(ErrorKind::BrokenPipe.into());
            }
            fcntl(&ranks_pmi, F_SETFD(FdFlag::empty()))?;
            fcntl(&ranks_control, F_SETFD(FdFlag::empty()))?;
            setrlimit(Resource::RLIMIT_NOFILE, soft, hard)?;
            if let Some(mask) = &mask {
                nix::sched::sched_setaffinity(Pid::from_raw(0), mask)?;
            }
            Signal::iterator().for_each(|signal| set_ignored(signal, false));
            Ok(SigSet::empty().thread_set_mask()?)
        };
        // SAFETY: the closure only makes system calls; it neither allocates nor locks.
        let child = unsafe { command.pre_exec(prepare) }.spawn()?;
        Ok(Spawned { child, pmi, control })
    }
}

fn locate(assignment: &Assignment, program: &Program) -> Result<Located, Failure> {
    let (host, directory) = (&assignment.host, Path::new(&program.directory));
    if let Err(errno) = access(&directory.join("."), AccessFlags::X_OK) {
        let cause = errno.desc();
        let option = if assignment.world.start == 0 { "--wdir" } else { "the info key wdir" };
        return Err(Failure::new(format!(
            "cannot enter {directory:?} on {host}: {cause}; choose another with {option}"
        )));
    }
    // An outer launcher's PMI variables would lead the rank to the wrong server.
    let is_outer = |name: &[u8]| name.starts_with(b"PMI_") || name.starts_with(b"PMIX_SERVER_URI");
    let inherited = std::env::vars_os().filter(|(name, _)| !is_outer(name.as_bytes()));
    let sent = || assignment.environment.iter().chain(&program.environment).cloned();
    let mut environment: BTreeMap<_, _> = inherited.chain(sent()).collect();
    if let Some(name) = &assignment.hardware.interface {
        let list = devices::interface(name).map_err(|cause| Failure::usage(format!("on {host}, {cause}")))?;
        for parameter in ["tcp.if_include", "udp.if_include"] {
            environment.entry(Settings::variable(parameter).into()).or_insert_with(|| list.clone().into());
        }
    }
    environment.insert("PWD".into(), directory.into());

    let own_path =
        std::env::current_exe().map_err(|e| Failure::new(format!("the agent on {host} has no path: {e}")))?;
    let name = match &program.executable {
        Executable::Named(name) => name.clone(),
        Executable::Rankwire => own_path.clone().into(),
    };
    let search_path =
        environment.get(OsStr::new("PATH")).map_or("/usr/bin:/bin".as_ref(), OsString::as_os_str);
    let search_path =
        program.path.as_deref().into_iter().chain([search_path]).collect::<Vec<_>>().join(":".as_ref());
    let path = search(&name, &search_path, directory).map_err(|(code, cause)| {
        Failure::with_code(code, format!("cannot start {name:?} on {host}: {cause}"))
    })?;
    if assignment.swap {
        library::offer(&path, &mut environment)?;
    } else {
        library::withdraw(&mut environment);
    }
    Ok(Located {
        path,
        name,
        program: program.clone(),
        environment,
        chosen: sent().map(|(name, _)| name).collect(),
    })
}

/// Looks where a shell would, and then in the working directory, as other launchers do.
fn search(name: &OsStr, search_path: &OsStr, directory: &Path) -> Result<PathBuf, (u8, &'static str)> {
    let bare = !name.as_bytes().contains(&b'/');
    let folders = std::env::split_paths(search_path).filter(|_| bare).chain([PathBuf::new()]);
    let files: Vec<_> =
        folders.map(|folder| directory.join(folder).join(name)).filter(|path| path.is_file()).collect();
    match files.iter().find(|path| access(*path, AccessFlags::X_OK).is_ok()) {
        Some(path) => Ok(path.clone()),
        None if !files.is_empty() => Err((126, "permission denied; make it executable with `chmod +x`")),
        None if bare => Err((127, "not found in PATH or in the working directory")),
        None if directory.join(name).is_dir() => Err((126, "it is a directory")),
        None => Err((127, "no such file")),
    }
}
