//! With the `shared` feature, declares and links the library of the install whose `rampion` command is in `PATH`.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    #[cfg(feature = "shared")]
    if let Err(message) = link() {
        println!("cargo::error={message}");
    }
}

#[cfg(feature = "shared")]
fn link() -> Result<(), String> {
    use rampion_codegen::spec::Abi;
    use std::path::PathBuf;

    let abi = match (cfg!(feature = "shared-mpich"), cfg!(feature = "shared-openmpi")) {
        (false, false) => Abi::Standard,
        (true, false) => Abi::Mpich,
        (false, true) => Abi::OpenMpi,
        (true, true) => return Err("`shared-mpich` and `shared-openmpi` are both on, but a process has one MPI".into()),
    };
    rampion_codegen::write("bindings.rs", &rampion_codegen::bindings(abi));

    println!("cargo::rerun-if-env-changed=PATH");
    let advice = "the `shared` features need an install with the C libraries: put its `bin` first in PATH";
    let ask = |words: &[&str]| {
        let asked = std::process::Command::new("rampion").args(words).output();
        let said = asked.map_err(|cause| format!("cannot run `rampion` ({cause}); {advice}"))?.stdout;
        Ok::<_, String>(String::from_utf8_lossy(&said).trim_end().to_owned())
    };
    // The private functions that the crate calls may change between versions.
    let (found, wanted) = (ask(&["version"])?, concat!("Rampion ", env!("CARGO_PKG_VERSION")));
    if found != wanted {
        return Err(format!("the `rampion` in PATH is {found:?}, but this crate needs {wanted}; {advice}"));
    }
    let folder = PathBuf::from(ask(&["mpicc", "--showme:libdirs"])?);
    let library = folder.join(abi.soname());
    if !library.is_absolute() || !library.exists() {
        return Err(format!("the `rampion` in PATH has no {}; {advice}", library.display()));
    }

    // `cargo run` and `cargo test` tell the loader of a library's folder only if it is under `target`.
    let near = PathBuf::from(std::env::var_os("OUT_DIR").expect("Cargo sets it")).join("lib");
    mirror(&folder, &near)
        .map_err(|cause| format!("cannot link {} into {}: {cause}", folder.display(), near.display()))?;
    println!("cargo::rustc-link-search=native={}", near.display());
    println!("cargo::rustc-link-lib=dylib:+verbatim={}", abi.soname());
    Ok(())
}

/// Links every file, because C libraries know an ABI by several names.
#[cfg(feature = "shared")]
fn mirror(from: &std::path::Path, to: &std::path::Path) -> std::io::Result<()> {
    if to.exists() {
        std::fs::remove_dir_all(to)?;
    }
    std::fs::create_dir(to)?;
    from.read_dir()?
        .try_for_each(|entry| entry.and_then(|it| std::os::unix::fs::symlink(it.path(), to.join(it.file_name()))))
}
