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
    } else if target.ends_with("linux-gnu") {
        link_at_fixed_address();
    }
}

/// A position-independent executable rewrites over 100,000 pointers at each start, and copies the 400 pages that hold
/// them. That would be about half the time of `keelgate token`, which kubectl runs for every command.
///
/// The price is that the address of the binary's own code is not randomised. `KEELGATE_PIE=1` chooses that instead.
fn link_at_fixed_address() {
    println!("cargo::rerun-if-env-changed=KEELGATE_PIE");
    if std::env::var_os("KEELGATE_PIE").is_some_and(|value| value == "1") {
        return;
    }
    link_with("-no-pie");
    let features = std::env::var("CARGO_CFG_TARGET_FEATURE").unwrap_or_default();
    if features.split(',').any(|feature| feature == "crt-static") {
        // rustc asks for `-static-pie`, and `-no-pie` cancels both halves of that.
        link_with("-static");
    }
}

fn link_with(argument: &str) {
    println!("cargo::rustc-link-arg-bins={argument}");
}
