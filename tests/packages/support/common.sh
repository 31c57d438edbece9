# For the scripts in tests/packages. They are given the folder of packages, and one that is kept between runs.
set -euo pipefail
packages=$1 kept=$2
support=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
checkout=$(realpath "$support/../../..")
version=$(sed -n 's/^version = "\(.*\)"/\1/p' "$checkout/Cargo.toml")
trap 'echo "line $LINENO failed: $BASH_COMMAND" >&2' ERR
# `cargo run` set these.
unset LD_LIBRARY_PATH "${!CARGO_PKG_@}" "${!CARGO_MANIFEST_@}"

needs() {
    for command; do command -v "$command" >/dev/null || { echo "needs $command" && exit 77; }; done
}

needs_namespaces() { unshare --mount --net true 2>/dev/null || { echo "needs the right to make namespaces" && exit 77; }; }

# as_user BIN COMMAND...: with no variables but a HOME, and a PATH that starts at BIN.
as_user() { env -i HOME="$PWD" PATH="$1:/usr/bin:/bin" "${@:2}"; }

# prints TEXT COMMAND...
prints() {
    local printed
    printed=$("${@:2}")
    [ "$printed" = "$1" ] || { echo "${*:2} printed '$printed', not '$1'" && return 1; }
}

# runs_c BIN: the commands there build a program that loads Rampion, and run it.
runs_c() {
    as_user "$1" mpicc "$checkout/examples/pi.c" -o pi
    ldd pi | grep -F libmpi_abi.so.1
    prints "pi is about 3.1415926536, from 4 ranks" as_user "$1" mpiexec -n 4 ./pi
}

# runs_python BIN
runs_python() {
    prints "Rampion: 4 ranks sum to 6" as_user "$1" mpiexec -n 4 python "$support/app.py"
    prints "Rampion: 1 ranks sum to 0" as_user "$1" python "$support/app.py"
}

# Builds from source are unoptimized, and share their dependencies with each other and with the last run.
export CARGO_TARGET_DIR=$kept/target CARGO_INCREMENTAL=0 CARGO_PROFILE_DEV_DEBUG=false
