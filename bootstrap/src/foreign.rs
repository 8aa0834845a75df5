//! Launchers that give no PMI-1 socket. Unless one offers PMIx, each process would run as a world of one.

use std::env;

use crate::environment::number;
use crate::error::Error;

struct Launcher {
    name: &'static str,
    /// It sets one of these for each process that it starts. A scheduler sets none for a batch script.
    marks: &'static [&'static str],
    /// The variable that has the number of processes, if any has.
    size: Option<&'static str>,
    advice: &'static str,
}

const USE_OURS: &str =
    "start the program with `rankwire run` (for one rank, `-n 1`), or with `srun --mpi=pmi2` under Slurm";

const fn launcher(
    name: &'static str,
    marks: &'static [&'static str],
    size: Option<&'static str>,
) -> Launcher {
    Launcher { name, marks, size, advice: USE_OURS }
}

const SRUN: Launcher = Launcher {
    advice: "add --mpi=pmi2 or --mpi=pmix to srun",
    ..launcher("srun", &[], Some("SLURM_STEP_NUM_TASKS"))
};

/// The first that fits counts. So a launcher comes before the protocol that it uses, and before the
/// schedulers whose steps may hold it.
const LAUNCHERS: &[Launcher] = &[
    launcher("Open MPI's mpirun", &["OMPI_COMM_WORLD_RANK"], Some("OMPI_COMM_WORLD_SIZE")),
    launcher("PRRTE's prterun", &["PRTE_LAUNCHED"], None),
    launcher("LSF's jsrun", &["JSM_NAMESPACE_RANK"], Some("JSM_NAMESPACE_SIZE")),
    launcher("MVAPICH's mpirun_rsh", &["MV2_COMM_WORLD_RANK"], Some("MV2_COMM_WORLD_SIZE")),
    launcher("mpirun_rsh", &["MPIRUN_RANK"], Some("MPIRUN_NPROCS")),
    launcher("IBM's poe", &["MP_CHILD"], None),
    launcher("Platform MPI's mpirun", &["MPI_RANKID"], Some("MPI_NRANKS")),
    launcher("PALS", &["PALS_RANKID"], None),
    launcher("ALPS's aprun", &["ALPS_APP_PE"], None),
    launcher("Hydra", &["MPI_LOCALRANKID", "MPI_LOCALNRANKS"], None),
    launcher("a PMI launcher", &["PMI_RANK", "PMI_PORT", "PMI_ID"], Some("PMI_SIZE")),
    Launcher {
        advice: "add `-o pmi=simple` to `flux run`",
        ..launcher("Flux", &["FLUX_TASK_RANK"], Some("FLUX_JOB_SIZE"))
    },
    launcher("a PMIx launcher", &["PMIX_RANK"], None),
    SRUN,
];

/// Fails if a launcher started this process, which has no PMI socket, unless it is known to be the only one.
pub(crate) fn check_alone() -> Result<(), Error> {
    let is_set = |name: &&str| env::var_os(name).is_some_and(|value| !value.is_empty());
    let find = |launcher: &'static Launcher| {
        Some((launcher, launcher.marks.iter().copied().chain(launcher.size).find(is_set)?))
    };
    let is_slurms_pmix = env::var("PMIX_NAMESPACE").is_ok_and(|name| name.starts_with("slurm.pmix."));
    let Some((launcher, variable)) =
        is_slurms_pmix.then(|| find(&SRUN)).flatten().or_else(|| LAUNCHERS.iter().find_map(find))
    else {
        return Ok(());
    };
    match launcher.size.and_then(number).or_else(|| number("PMI_SIZE")) {
        Some(1) => Ok(()),
        _ => Err(Error::NoPmi { launcher: launcher.name, variable, advice: launcher.advice }),
    }
}
