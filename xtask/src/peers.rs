//! The other MPIs whose headers and libraries the tests compare with and build against.

use rampion_codegen::spec::Abi;
use std::path::{Path, PathBuf};
use std::process::Command;

pub struct Peer {
    pub name: &'static str,
    pub abi: Abi,
    pub header: PathBuf,
    pub library: PathBuf,
}

impl Peer {
    /// For each ABI, the newest comes first. conda-forge's are environments under `$RAMPION_PEERS`.
    pub fn all() -> Vec<Self> {
        let default = || std::env::home_dir().unwrap_or_default().join(".cache/rampion-peers");
        let conda = std::env::var_os("RAMPION_PEERS").map_or_else(default, PathBuf::from);
        let system = format!("{}-linux-gnu", std::env::consts::ARCH);
        let peer = |name, abi, root: &Path, header: &str, library: &str| Self {
            name,
            abi,
            header: root.join(header),
            library: root.join(library),
        };
        let (mpich, openmpi, usr) = (&conda.join("mpich"), &conda.join("openmpi"), Path::new("/usr"));
        let (debian_mpich, debian_openmpi) =
            (format!("include/{system}/mpich"), format!("lib/{system}/openmpi/include"));
        vec![
            peer("conda-forge's mpich (mpi_abi.h)", Abi::Standard, mpich, "include/mpi_abi.h", "lib/libmpi_abi.so.1"),
            peer("conda-forge's mpich", Abi::Mpich, mpich, "include/mpi.h", "lib/libmpi.so.12"),
            peer("conda-forge's openmpi", Abi::OpenMpi, openmpi, "include/mpi.h", "lib/libmpi.so.40"),
            peer(
                "Debian's libmpich-dev",
                Abi::Mpich,
                usr,
                &(debian_mpich + "/mpi.h"),
                &format!("lib/{system}/libmpich.so.12"),
            ),
            peer(
                "Debian's libopenmpi-dev",
                Abi::OpenMpi,
                usr,
                &(debian_openmpi + "/mpi.h"),
                &format!("lib/{system}/libmpi.so.40"),
            ),
        ]
    }

    pub fn is_installed(&self) -> bool {
        self.header.exists() && self.library.exists()
    }

    /// A compiler command that builds `source` as this peer's own wrapper would, but with no run path.
    pub fn compile(&self, source: &Path, program: &Path) -> Command {
        let mut command = Command::new("cc");
        command.arg("-I").arg(self.header.parent().expect("a header is in a folder"));
        command.args(["-DOMPI_OMIT_MPI1_COMPAT_DECLS=0", "-DOMPI_WANT_MPI_INTERFACE_WARNING=0"]);
        command.arg(source).arg("-o").arg(program).arg(&self.library).arg("-Wl,--allow-shlib-undefined");
        command
    }
}
