//! Chooses how the binary is linked. Unlike flags in `.cargo/config.toml`, this also holds for `cargo install`.

const STACK_BYTES: u32 = 8 << 20;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let target = std::env::var("TARGET").unwrap_or_default();
    // The main thread on Windows gets the 8 MiB of stack that it has on Linux and macOS, in place of 1 MiB. The limits
    // on nested input assume that much.
    if target.ends_with("windows-msvc") {
        link_with(&format!("/STACK:{STACK_BYTES}"));
    } else if target.contains("windows") {
        link_with(&format!("-Wl,--stack,{STACK_BYTES}"));
    }
}

fn link_with(argument: &str) {
    println!("cargo::rustc-link-arg-bins={argument}");
}
