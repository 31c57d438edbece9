# What the tests of transports share. It expects the install as $1.
set -euo pipefail
PATH=$1/bin:$PATH
[ -e subject ] || mpicc -O1 "$(dirname "${BASH_SOURCE[0]}")/subject.c" -o subject
trap 'echo "failed at line $LINENO, with this last report:"; cat report' ERR
set -E

# run RANKS CASE FLAGS...: what Rampion prints goes to ./report.
run() { timeout 120 mpiexec -n "$1" "${@:3}" ./subject "$2" "$1" >/dev/null 2>report; }
quietly() { run "$@" && [ ! -s report ]; }
fails() { ! run "$@"; }
says() { grep -q -- "$1" report; }

# megabytes TRANSPORT: the whole millions of bytes that each rank sent by it, under RAMPION_TRAFFIC.
megabytes() {
    sort -k3n report | awk -v by="$1" '/sent bytes/ {
        bytes = match($0, "[0-9]+ by " by) ? substr($0, RSTART) + 0 : 0
        printf "%d", bytes / 1000000
    }'
}

# hold RANKS FLAGS...: returns once the job is waiting for `release`.
hold() {
    rm -f ready go
    quietly "$1" hold "${@:2}" &
    held=$!
    while [ ! -e ready ]; do kill -0 $held && sleep 0.05; done
}
release() { touch go && wait $held; }
