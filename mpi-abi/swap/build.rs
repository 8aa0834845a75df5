//! Compiles this crate a second time, as the auditor.
//!
//! Cargo cannot, since a library without `std` must abort on a panic, and that is a setting of the whole workspace.

use std::env;
use std::path::PathBuf;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=src");
    println!("cargo::rustc-check-cfg=cfg(auditor)");
    let variable = |name| env::var_os(name).expect("cargo sets it");
    if variable("CARGO_CFG_TARGET_ARCH") != "x86_64" && variable("CARGO_CFG_TARGET_ARCH") != "aarch64" {
        return println!(
            "cargo::warning=on this architecture, LD_LIBRARY_PATH alone offers rankwire's libraries"
        );
    }
    let out = PathBuf::from(variable("OUT_DIR"));
    let mut rustc = Command::new(variable("RUSTC"));
    rustc.args(["src/lib.rs", "--crate-name=rankwire_swap", "--crate-type=cdylib", "--edition=2024"]);
    rustc.args(["--cfg=auditor", "-Cpanic=abort", "-Copt-level=2", "-Clto", "-Cstrip=symbols"]);
    rustc.args(["-Clink-arg=-nostartfiles", "-Clink-arg=-Wl,-z,defs", "--target"]).arg(variable("TARGET"));
    if let Ok(linker) = env::var("RUSTC_LINKER") {
        rustc.arg(format!("-Clinker={linker}"));
    }
    assert!(rustc.arg("--out-dir").arg(&out).status().expect("rustc runs").success());

    // OUT_DIR is PROFILE/build/PACKAGE/out. A rename leaves the old file whole for the processes that have it open.
    let (file, profile) = ("librankwire_swap.so", out.ancestors().nth(3).expect("a profile folder"));
    std::fs::rename(out.join(file), profile.join(file)).expect("the build folder is writable");
}
