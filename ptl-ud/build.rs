//! Makes Rust types from the header of libibverbs. Nothing is linked: the library is loaded at run time.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    #[cfg(feature = "verbs")]
    generate();
}

#[cfg(feature = "verbs")]
fn generate() {
    let folder = std::env::var("OUT_DIR").expect("cargo sets OUT_DIR");
    bindgen::builder()
        .header_contents("all.h", "#include <infiniband/verbs.h>")
        .allowlist_type("ibv_.*|verbs_context")
        .default_enum_style(bindgen::EnumVariation::ModuleConsts)
        .layout_tests(false)
        .generate_comments(false)
        .generate()
        .expect("the feature `verbs` needs the headers of libibverbs (libibverbs-dev on Debian)")
        .write_to_file(format!("{folder}/verbs.rs"))
        .expect("the build folder is writable");
}
