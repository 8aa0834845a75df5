//! The commands and their options.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgAction, Args, Parser, Subcommand, ValueEnum, value_parser};

use crate::placement::{BindTo, MAX_RANKS, MapBy, RankBy};
use crate::protocol::HOST_TIMEOUT;

/// Starts and inspects parallel jobs.
#[derive(Parser)]
#[command(name = "rankwire", version, propagate_version = true)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Start a program on several ranks
    #[command(
        display_name = "rankwire",
        args_override_self = true,
        after_help = "Several programs in one job: rankwire run -n 1 ./leader : -n 3 ./worker\n\
            To pass a `:` to a program, put `--` before the program."
    )]
    Run(Box<RunArgs>),
    /// Pass checked messages around all ranks, and print paths, latency and bandwidth
    #[command(display_name = "rankwire", args_override_self = true)]
    Ring(Box<RingArgs>),
    #[command(hide = true)]
    RingRank(RingOptions),
    /// List your running jobs, or show what the ranks of one are doing
    Status(StatusArgs),
    /// List this host's transports, and every parameter
    Info(InfoArgs),
    /// Run the C compiler with the flags for mpi.h and its library
    Cc,
    /// The same for C++
    #[command(name = "c++")]
    Cxx,
    /// The same for Fortran, with mpif.h and the modules mpi and mpi_f08
    Fort,
}

#[derive(Args)]
pub struct RunArgs {
    #[command(flatten)]
    pub job: JobArgs,
    /// The program and its arguments
    #[arg(required_unless_present = "app", trailing_var_arg = true, value_name = "PROGRAM")]
    pub command: Vec<OsString>,
    /// A file with a program and its options on each line
    #[arg(long, alias = "configfile", value_name = "FILE", conflicts_with = "command", help_heading = None)]
    pub app: Option<PathBuf>,
}

#[derive(Args)]
pub struct RingArgs {
    #[command(flatten)]
    pub options: RingOptions,
    #[command(flatten)]
    pub job: JobArgs,
}

/// What the ranks of a ring need to know.
#[derive(Args)]
pub struct RingOptions {
    /// Print the result as JSON
    #[arg(long)]
    pub json: bool,
    /// Also print how the completion timestamps of each hop are distributed (ud and udp)
    #[arg(long)]
    pub timestamps: bool,
}

#[derive(Args)]
pub struct StatusArgs {
    /// The job's number, which is its launcher's process id
    pub job: Option<u32>,
    /// Print it as JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct InfoArgs {
    /// Print it as JSON
    #[arg(long)]
    pub json: bool,
    /// Show the effect of a parameter
    #[arg(long, value_name = "COMPONENT.NAME=VALUE")]
    pub set: Vec<String>,
}

/// The options of every command that starts a job.
#[derive(Args)]
pub struct JobArgs {
    #[command(flatten)]
    pub first: ProgramArgs,
    #[command(flatten)]
    pub placement: PlacementArgs,
    #[command(flatten)]
    pub borrowed: BorrowedArgs,
    /// Use only these transports, separated by commas
    #[arg(long, value_name = "NAMES")]
    pub ptl: Option<String>,
    /// Set a parameter; `rankwire info` lists them
    #[arg(long, value_name = "COMPONENT.NAME=VALUE")]
    pub set: Vec<String>,
    /// Start each line of output with its rank
    #[arg(long, short_alias = 'l', alias = "prepend-rank")]
    pub tag_output: bool,
    /// Also write each rank's output to DIR/1/rank.N/stdout and stderr; with DIR:nocopy, only there
    #[arg(long, value_name = "DIR")]
    pub output_filename: Option<PathBuf>,
    /// End the job after this time, with exit code 124
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    pub timeout: Option<Duration>,
    /// How long ranks have between the signal that ends the job and SIGKILL
    #[arg(long, value_name = "SECONDS", value_parser = seconds, default_value = "3")]
    pub grace: Duration,
    /// Let the other ranks carry on when one fails
    #[arg(long)]
    pub keep_going: bool,
    /// Make every standard send synchronous, and report what is left over at finalize
    #[arg(long)]
    pub strict: bool,
    /// Leave a program on the MPI library that it was linked with
    #[arg(long)]
    pub no_swap: bool,
    /// Give each rank a session of its own, and so a full share of a busy host's CPUs
    #[arg(long)]
    pub own_sessions: bool,
    /// Write the ranks' calls and messages to a trace that Perfetto opens
    #[arg(long, value_name = "FILE")]
    pub trace: Option<PathBuf>,
    /// Print "RANK HOST" lines, and contact no host
    #[arg(long)]
    pub dry_run: bool,
    /// In a dry run, take every host's CPUs from this copy of /sys/devices/system/cpu
    #[arg(long, hide = true, value_name = "DIR", requires = "dry_run")]
    pub cpu_folder: Option<PathBuf>,
    /// Start no program, but take the parent process for rank 0 of the job with this id
    #[arg(long, hide = true, value_name = "ID")]
    pub adopt: Option<u64>,
}

/// The options that each program of a job may have for itself. The first one's directory, hosts and `-x` are also
/// the defaults of the others.
#[derive(Args, Clone)]
pub struct ProgramArgs {
    /// The number of ranks [default: one for each slot, or for each core of this host]
    #[arg(short = 'n', long = "np", alias = "n", value_name = "N", value_parser = count())]
    pub ranks: Option<u32>,
    /// The ranks' working directory [default: this one]
    #[arg(long, alias = "wd", value_name = "DIR")]
    pub wdir: Option<PathBuf>,
    /// Hosts and their slots, such as a:2,b or node[01-16]:8
    #[arg(long, short_alias = 'H', alias = "hosts", value_name = "HOSTS")]
    pub host: Vec<String>,
    /// Set a variable for the ranks, or pass on one that would stay behind
    #[arg(short = 'x', value_name = "VAR[=VALUE]")]
    pub export: Vec<OsString>,
    #[arg(long, hide = true, value_name = "NAME=VALUE")]
    pub env: Vec<OsString>,
}

#[derive(Args)]
#[command(next_help_heading = "Placement")]
pub struct PlacementArgs {
    /// A file of hosts in Open MPI's, MPICH's or PBS's form
    #[arg(long, short_alias = 'f', alias = "machinefile", value_name = "FILE", conflicts_with = "host")]
    pub hostfile: Option<PathBuf>,
    /// Give every host this many slots
    #[arg(long, short_alias = 'N', aliases = ["npernode", "perhost"], value_name = "N", value_parser = count())]
    pub ppn: Option<u32>,
    /// Where ranks go: slot, node, socket, numa, ppr:N:node, ppr:N:socket and so on, with :PE=N for N cores each
    #[arg(long, value_name = "POLICY")]
    pub map_by: Option<MapBy>,
    /// The order in which the placed ranks are numbered: fill, slot, socket, node or span
    #[arg(long, value_name = "ORDER")]
    pub rank_by: Option<RankBy>,
    /// Pin ranks to a hwthread, core, l3cache, numa or socket, or none [default: what they are mapped to, or none]
    #[arg(long, alias = "binding", value_name = "PART")]
    pub bind_to: Option<BindTo>,
    /// Pin each rank to this many cores, for its threads
    #[arg(long, alias = "cpus-per-proc", value_name = "N", value_parser = count())]
    pub cpus_per_rank: Option<u32>,
    /// Count hardware threads where cores would be counted
    #[arg(long)]
    pub use_hwthread_cpus: bool,
    /// Print each rank's CPUs
    #[arg(long)]
    pub report_bindings: bool,
    /// How agents are started
    #[arg(long, alias = "bootstrap", value_enum)]
    pub launcher: Option<Launcher>,
    /// How to reach a host, called as COMMAND HOST REMOTE-COMMAND [default: ssh, or srun under Slurm]
    #[arg(long, aliases = ["launcher-exec", "bootstrap-exec"], value_name = "COMMAND")]
    pub rsh: Option<String>,
    /// Where the rankwire command is on other hosts [default: where it is here]
    #[arg(long, value_name = "PATH")]
    pub agent_path: Option<PathBuf>,
    /// How many hosts each host logs in to, or 0 to reach all from here [default: 32, or 0 with --keep-going]
    #[arg(long, value_name = "N")]
    pub fan_out: Option<usize>,
    /// How long a host may take to answer at the start
    #[arg(long, value_name = "SECONDS", value_parser = seconds, default_value = "60")]
    pub connect_timeout: Duration,
    /// After how many seconds without a word a host counts as dead
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u32).range(2..), default_value_t = HOST_TIMEOUT)]
    pub host_timeout: u32,
}

/// Flags of other launchers that people's scripts hold.
#[derive(Args)]
#[command(next_help_heading = None)]
pub struct BorrowedArgs {
    #[arg(long, hide = true, value_name = "NAME=VALUE")]
    pub genv: Vec<OsString>,
    #[arg(long, hide = true, num_args = 2, action = ArgAction::Append)]
    pub mca: Vec<String>,
    /// Each of these asks for what rankwire does anyway.
    #[arg(long, hide = true, aliases = ["allow-run-as-root", "genvall", "envall"], action = ArgAction::Count)]
    oversubscribe: u8,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Launcher {
    /// Run every host's ranks here
    Fork,
    Ssh,
    Rsh,
    /// srun for the allocation's nodes, as by default
    Slurm,
}

impl ProgramArgs {
    /// What is the first program's alone.
    pub fn own(&self) -> Self {
        Self { host: Vec::new(), export: Vec::new(), ..self.clone() }
    }
}

fn count() -> clap::builder::RangedI64ValueParser<u32> {
    value_parser!(u32).range(1..=i64::from(MAX_RANKS))
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|&seconds| seconds > 0.0 && seconds < 1e9);
    seconds.map(Duration::from_secs_f64).ok_or("give a number of seconds above 0, such as 90 or 0.5")
}
