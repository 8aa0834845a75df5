//! Makes Rust types from libfabric's headers. Nothing is linked: the library is loaded at run time.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    #[cfg(feature = "fabric")]
    generate();
}

#[cfg(feature = "fabric")]
fn generate() {
    let headers = ["fabric", "fi_cm", "fi_domain", "fi_endpoint", "fi_eq", "fi_errno", "fi_rma"];
    let bindings = bindgen::builder()
        .header_contents("all.h", &headers.map(|name| format!("#include <rdma/{name}.h>\n")).concat())
        .allowlist_type("fid?(_.*)?")
        .allowlist_var("FI_.*")
        .prepend_enum_name(false)
        .derive_default(true)
        .layout_tests(false)
        .generate_comments(false)
        .generate()
        .unwrap_or_else(|error| {
            panic!("the feature `fabric` needs libfabric's headers (libfabric-dev on Debian): {error}")
        });
    let folder = std::path::PathBuf::from(std::env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    bindings.write_to_file(folder.join("libfabric.rs")).expect("the build folder is writable");
}
