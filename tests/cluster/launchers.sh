# What the tests of other launchers share. Sourced by a script whose argument is the install.
set -eu
cluster=$(realpath "$(dirname "${BASH_SOURCE[0]}")")
prefix=$1
peers=${RAMPION_PEERS:-$HOME/.cache/rampion-peers}

# needs PACKAGE FILE
needs() { [ -e "$2" ] || { echo "needs $1" && exit 77; }; }

# enter hosts|slurm: builds the programs, and runs the calling script again inside a cluster of two hosts.
enter() {
    [ -z "${IN_CLUSTER-}" ] || return 0
    needs openssh-server /usr/sbin/sshd
    unshare --net --mount true 2>/dev/null || { echo "needs the right to make namespaces" && exit 77; }
    "$prefix/bin/mpicc" -O1 "$cluster/../../examples/pi.c" -o pi
    "$prefix/bin/mpicc" -O1 "$cluster/member.c" -o member
    IN_CLUSTER=yes RAMPION_PEERS=$peers exec "$cluster/$1" 2 "$(realpath "$0")" "$prefix"
}

attempt() {
    command=$* status=0
    timeout --kill-after=5 120 "$@" </dev/null >/run/out 2>/run/err || status=$?
}

fail() {
    printf '%s\n' "$command" "exited with $status; expected $1" && cat /run/out /run/err
    exit 1
}

# prints TEXT COMMAND...: it succeeds, and nothing complains.
prints() {
    attempt "${@:2}"
    [[ $status = 0 && $(</run/out) = "$1" && ! -s /run/err ]] || fail "only: $1"
}

# fails STATUS PATTERN COMMAND...: it ends by itself, and says why. Both are extended regular expressions.
fails() {
    attempt "${@:3}"
    [[ $status =~ ^($1)$ && $status != 0 && $status != 124 ]] && grep -Eq "$2" /run/out /run/err || fail "$1 and: $2"
}

# passes_common_checks ABORT_STATUS COMMAND...: the command starts two ranks on node1, then two on node2.
passes_common_checks() {
    local abort_status=$1 everyone='node1/2/0 node1/2/0 node2/2/0 node2/2/0'
    shift
    prints 'pi is about 3.1415926536, from 4 ranks' "$@" ./pi
    prints "$everyone" "$@" ./member
    prints "$everyone" "$@" ./member late
    prints 'node1/1/0' "$@" ./member children
    fails "$abort_status" 'rank 3 on node2: .*MPI_Abort' "$@" ./member abort
    fails '.*' 'rank 3|:3\]' "$@" ./member exit
    prints 'started again' "$@" ./member again
    fails "$abort_status" 'rank 3 on node2: .*MPI_Abort' "$@" ./member again-abort
}
