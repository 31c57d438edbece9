# What the tests of diagnosis share. It expects the install as $1.
set -eEuo pipefail
here=$(dirname "${BASH_SOURCE[0]}")
PATH=$1/bin:$PATH
[ -e subject ] || mpicc -g -pthread "$here/subject.c" -o subject
trap 'echo "failed at line $LINENO, with these reports:"; tail -n+1 ./*.report' ERR

# Jobs spend their time asleep, so they run side by side.
# start NAME RANKS ACT FLAGS...: what it prints goes to NAME.out and NAME.report, and its status to NAME.status.
start() {
    : >"$1.report"
    {
        status=0
        timeout 200 mpiexec -n "$2" "${@:4}" ./subject "$3" >"$1.out" 2>"$1.report" || status=$?
        echo $status >"$1.status"
    } &
}

says() { grep -qE -- "$2" "$1.report"; }
ended_with() { [ "$(cat "$1.status")" = "$2" ]; }

# eventually COMMAND...
eventually() {
    for _ in $(seq 600); do "$@" && return || sleep 0.2; done
    false
}

# Leaves out what changes from run to run.
steady() { sed -E "s|at /[^ ]*/|at |; s/for [0-9]+ s\b/for N s/; s|$PWD/||; s/ on $(uname -n)\b/ on HOST/; s/: $(uname -n) has/: HOST has/; s/^job [0-9]+/job N/"; }
