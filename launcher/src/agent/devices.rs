//! The variables that point a rank at its GPUs and its network interface.

use std::env;
use std::net::ToSocketAddrs;

/// Slurm lists a step's GPUs by their numbers on the node here.
const STEP_GPUS: &str = "SLURM_STEP_GPUS";

/// It lists them in the same order in these, by the names that each vendor's library has for them inside the step.
const GPU_VARIABLES: [&str; 5] =
    [STEP_GPUS, "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL", "ROCR_VISIBLE_DEVICES", "ZE_AFFINITY_MASK"];

/// Narrows the agent's lists to `gpus`, which is a task's value of `SLURM_STEP_GPUS`.
pub fn gpu_variables(gpus: &str) -> Result<Vec<(&'static str, String)>, String> {
    narrow(gpus, |name| env::var(name).ok())
}

fn narrow(
    gpus: &str,
    variable: impl Fn(&str) -> Option<String>,
) -> Result<Vec<(&'static str, String)>, String> {
    let own = variable(STEP_GPUS).unwrap_or_default();
    let position = |gpu| own.split(',').position(|known| known == gpu);
    let positions: Vec<_> = (gpus.split(',').map(position).collect::<Option<_>>())
        .ok_or_else(|| format!("srun gives a task the GPUs {gpus}, but gave the agent {own:?}"))?;
    let narrowed = |name| {
        let list = variable(name)?;
        let chosen: Option<Vec<_>> =
            positions.iter().map(|&position| list.split(',').nth(position)).collect();
        Some((name, chosen?.join(",")))
    };
    Ok(GPU_VARIABLES.into_iter().filter_map(narrowed).collect())
}

/// What a hostfile's `ifhn=` names, as `if_include` takes it: an interface, or the addresses of a name.
pub fn interface(name: &str) -> Result<String, String> {
    if nix::net::if_::if_nametoindex(name).is_ok() {
        return Ok(name.into());
    }
    let addresses = (name, 0).to_socket_addrs().map_err(|error| format!("ifhn={name}: {error}"))?;
    Ok(addresses.map(|address| address.ip().to_string()).collect::<Vec<_>>().join(","))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gpus_keep_the_names_that_they_have_inside_the_steps_cgroup() {
        let variable = |name: &str| match name {
            STEP_GPUS => Some("2,5,7".into()),
            "CUDA_VISIBLE_DEVICES" => Some("0,1,2".into()),
            _ => None,
        };
        let expected = [(STEP_GPUS, "5,7".into()), ("CUDA_VISIBLE_DEVICES", "1,2".into())];
        assert_eq!(narrow("5,7", variable).unwrap(), expected);
        assert!(narrow("0", variable).unwrap_err().contains("2,5,7"));
    }
}
