//! The command line.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgAction, Args, CommandFactory, Parser, Subcommand, ValueEnum, value_parser};

use crate::failure::Failure;
use crate::placement::{MAX_RANKS, MapBy};

/// Starts and inspects parallel jobs.
#[derive(Parser)]
#[command(name = "rankwire", version, propagate_version = true)]
struct Cli {
    #[command(subcommand)]
    command: Command,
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
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
    #[arg(skip)]
    verbatim: bool,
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
    /// Write the ranks' calls and messages to a trace that Perfetto opens
    #[arg(long, value_name = "FILE")]
    pub trace: Option<PathBuf>,
    /// Print "RANK HOST" lines, and contact no host
    #[arg(long)]
    pub dry_run: bool,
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
    #[arg(long, hide = true, num_args = 2, allow_hyphen_values = true, action = ArgAction::Append)]
    pub env: Vec<OsString>,
}

#[derive(Args)]
#[command(next_help_heading = "Placement")]
pub struct PlacementArgs {
    /// A file of hosts in Open MPI's, MPICH's or PBS's form
    #[arg(long, short_alias = 'f', alias = "machinefile", value_name = "FILE", conflicts_with = "host")]
    pub hostfile: Option<PathBuf>,
    /// Give every host this many slots
    #[arg(long, short_alias = 'N', alias = "npernode", value_name = "N", value_parser = count())]
    pub ppn: Option<u32>,
    /// The order in which ranks take slots
    #[arg(long, value_enum, default_value = "slot")]
    pub map_by: MapBy,
    /// Whether ranks are pinned [default: none, or core with --cpus-per-rank]
    #[arg(long, value_enum)]
    pub bind_to: Option<BindTo>,
    /// Pin each rank to this many cores, for its threads
    #[arg(long, value_name = "N", value_parser = count())]
    pub cpus_per_rank: Option<u32>,
    /// How to reach a host, called as COMMAND HOST REMOTE-COMMAND [default: ssh, or srun under Slurm]
    #[arg(long, value_name = "COMMAND")]
    pub rsh: Option<String>,
    /// Where the rankwire command is on other hosts [default: where it is here]
    #[arg(long, value_name = "PATH")]
    pub agent_path: Option<PathBuf>,
    /// How long a host may take to answer at the start
    #[arg(long, value_name = "SECONDS", value_parser = seconds, default_value = "60")]
    pub connect_timeout: Duration,
}

/// Flags of other launchers that people's scripts hold.
#[derive(Args)]
#[command(next_help_heading = None)]
pub struct BorrowedArgs {
    #[arg(long, hide = true, num_args = 2, allow_hyphen_values = true, action = ArgAction::Append)]
    pub genv: Vec<OsString>,
    #[arg(long, hide = true, num_args = 2, action = ArgAction::Append)]
    pub mca: Vec<String>,
    /// Each of these asks for what rankwire does anyway.
    #[arg(long, hide = true, aliases = ["allow-run-as-root", "genvall", "envall"], action = ArgAction::Count)]
    oversubscribe: u8,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum BindTo {
    #[value(alias = "hwthread")]
    Core,
    None,
}

/// What follows a `:` on the command line.
#[derive(Parser)]
#[command(name = "rankwire run ... :", no_binary_name = true, disable_help_flag = true)]
struct LaterProgram {
    #[command(flatten)]
    options: ProgramArgs,
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

/// One program of a job, as the user asked for it.
pub struct ProgramRequest {
    pub options: ProgramArgs,
    pub executable: crate::protocol::Executable,
    pub arguments: Vec<OsString>,
}

impl RunArgs {
    /// Splits the command at each lone `:`. A program after `--` takes all the words that are left.
    pub fn programs(&self) -> Result<Vec<ProgramRequest>, Failure> {
        let syntax = LaterProgram::command();
        let (mut options, mut words, mut verbatim) =
            (self.job.first.clone(), self.command.clone(), self.verbatim);
        let mut programs = Vec::new();
        loop {
            let end = words.iter().position(|word| word == ":" && !verbatim).unwrap_or(words.len());
            let rest = words.split_off(end);
            if words.is_empty() {
                return Err(Failure::usage("a program is missing before a `:`"));
            }
            let executable = crate::protocol::Executable::Named(words.remove(0));
            programs.push(ProgramRequest { options, executable, arguments: words });
            let Some((_, rest)) = rest.split_first() else { return Ok(programs) };
            let later =
                LaterProgram::try_parse_from(double_dashes(&syntax, rest.to_vec())).map_err(|error| {
                    let error = error.to_string();
                    let cause = error.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
                    Failure::usage(format!(
                        "after `:`, {cause}\nOptions of the whole job go before the first program. {COLON_ADVICE}"
                    ))
                })?;
            verbatim = follows_dashes(rest, &later.command);
            (options, words) = (later.options, later.command);
        }
    }
}

pub const COLON_ADVICE: &str = "If the `:` is an argument, put `--` before the program.";

/// Whether `--` stands before `command`, which is the end of `words`.
fn follows_dashes(words: &[OsString], command: &[OsString]) -> bool {
    words.iter().rev().nth(command.len()).is_some_and(|word| word == "--")
}

/// Parses the words after the command's name. On a mistake it prints why and exits.
pub fn parse(mut words: Vec<OsString>) -> Command {
    let syntax = Cli::command();
    if let Some(syntax) = words.first().and_then(|name| syntax.find_subcommand(name)) {
        let options = double_dashes(syntax, words.split_off(1));
        words.extend(options);
    }
    let mut command = Cli::parse_from(std::iter::once("rankwire".into()).chain(words.clone())).command;
    if let Command::Run(run) = &mut command {
        run.verbatim = follows_dashes(&words, &run.command);
    }
    command
}

/// Rewrites `-np` as `--np`, and so on for every long option before the program's name.
fn double_dashes(syntax: &clap::Command, mut words: Vec<OsString>) -> Vec<OsString> {
    let mut index = 0;
    while let Some(found) = words.get(index).and_then(|word| find_option(syntax, word)) {
        if let Some(spelling) = found.spelling {
            words[index] = spelling;
        }
        index += 1 + found.values_to_follow;
    }
    words
}

struct FoundOption {
    /// The word with two dashes, if it is a long option that had one.
    spelling: Option<OsString>,
    values_to_follow: usize,
}

fn find_option(syntax: &clap::Command, word: &OsString) -> Option<FoundOption> {
    let after_dash = word.as_bytes().strip_prefix(b"-")?;
    let body = after_dash.strip_prefix(b"-").unwrap_or(after_dash);
    let name = body.split(|&byte| byte == b'=').next()?;
    let values = |option: &clap::Arg, attached: bool| match option.get_action().takes_values() && !attached {
        true => option.get_num_args().map_or(1, |range| range.min_values()),
        false => 0,
    };
    let is_long = |option: &&clap::Arg| {
        option
            .get_long()
            .into_iter()
            .chain(option.get_all_aliases().unwrap_or_default())
            .any(|l| l.as_bytes() == name)
    };
    if let Some(option) = syntax.get_arguments().find(is_long) {
        let spelling = Some(std::ffi::OsStr::from_bytes(&[b"--", body].concat()).to_owned());
        return Some(FoundOption { spelling, values_to_follow: values(option, name.len() < body.len()) });
    }
    let (&letter, attached) = after_dash.split_first()?;
    let is_short = |option: &&clap::Arg| {
        let mut letters =
            option.get_short().into_iter().chain(option.get_all_short_aliases().unwrap_or_default());
        letters.any(|short| short == char::from(letter))
    };
    let option = syntax.get_arguments().find(is_short)?;
    Some(FoundOption { spelling: None, values_to_follow: values(option, !attached.is_empty()) })
}

fn count() -> clap::builder::RangedI64ValueParser<u32> {
    value_parser!(u32).range(1..=i64::from(MAX_RANKS))
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|&seconds| seconds > 0.0 && seconds < 1e9);
    seconds.map(Duration::from_secs_f64).ok_or("give a number of seconds above 0, such as 90 or 0.5")
}
