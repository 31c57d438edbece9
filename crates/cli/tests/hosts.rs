//! Several hosts, all on this machine: by `-launcher fork`, or behind a script that acts as ssh does.

mod support;

use support::{kill, run, start};

/// Logs its arguments, prints a banner, and hands the command to a shell with a bare environment.
const SSH: &str = r#"cat >bin/ssh <<'END'
#!/bin/bash
echo "$*" >>"$(dirname "$0")/../log"
while [[ $1 = -* ]]; do [ "$1" = -o ] && shift; shift; done
[ "$1" = down ] && echo "ssh: connect to host down port 22: No route to host" >&2 && exit 255
[ "$1" = mute ] && exec sleep 1000
echo "Welcome to $1"
cd / && exec env -i PATH=/usr/bin:/bin HOSTNAME="$1" sh -c "${*:2}"
END
chmod +x bin/ssh; export RAMPION_SSH="'$PWD/bin/ssh'"
"#;

#[test]
fn a_tree_of_agents_makes_one_job() {
    let lines: Vec<_> = (0..14).map(|rank| format!("{rank} of 14 on h{} app 0", rank % 7)).collect();
    let script = "seq -f h%g:2 0 6 >hosts; RAMPION_FANOUT=2 mpiexec -f hosts --map-by node rank check";
    run(&format!("{SSH}{script}")).prints(&lines.iter().map(String::as_str).collect::<Vec<_>>());
}

#[test]
fn arguments_and_variables_arrive_exactly_and_never_in_a_command_line() {
    let script = r#"mkdir "it's \$here"; cp bin/rampion "it's \$here"/mpiexec
        A='$x "y" `z`' HOSTNAME=home "it's \$here"/mpiexec -H far -mca plm_rsh_args '-o Port=2' \
            sh -c 'echo "$A|$1|$2|$HOSTNAME"; ls log' - "a  'b' \$c" ''
        sed 's/far .* --/far PATH --/' log"#;
    run(&format!("{SSH}{script}")).prints(&[
        "$x \"y\" `z`|a  'b' $c||far",
        "log",
        "-o Port=2 -x -T -o ConnectTimeout=20 far PATH --rampion-agent",
    ]);
}

#[test]
fn a_host_that_cannot_start_is_named_with_the_reason() {
    run(&format!("{SSH}mpiexec -H a,down,b rank check")).fails(1, &["cannot start on host down", "No route to host"]);
    run(&format!("{SSH}RAMPION_START_TIMEOUT=1 mpiexec -H mute true")).fails(1, &["host mute: no answer for 1 s"]);
    run(&format!("{SSH}mpiexec -H a,down -n 1 true")).prints(&[]);
    run("mpiexec -launcher-exec absent -H a true").fails(1, &["cannot run absent to reach a"]);
}

#[test]
fn a_silent_host_is_named() {
    let mut script = start("RAMPION_HOST_TIMEOUT=4 mpiexec -launcher fork -H a sleep 1000 : -H b rank hold");
    kill(script.pids(1)[0], libc::SIGSTOP);
    script.end().fails(1, &["lost host b: no answer for 4 s"]);
}

#[test]
fn when_all_hosts_fall_silent_the_launchers_own_is_named() {
    let mut script = start("RAMPION_HOST_TIMEOUT=6 mpiexec -launcher fork -H a,b rank hold");
    script.pids(2).into_iter().step_by(2).for_each(|agent| kill(agent, libc::SIGSTOP));
    script.end().fails(1, &["is cut off: none of the 2 hosts"]);
}

#[test]
fn host_files_and_rank_files_place_ranks() {
    let place = |file: &str, flags: &str| {
        run(&format!("printf '{file}' >f; mpiexec -launcher fork {flags} rank check | sort | cut -d' ' -f5 | xargs"))
    };
    place("\u{feff}# ours\r\nb slots=2\r\n\r\n\tA:1 # small\r\n", "--hostfile f").prints(&["b b A"]);
    place("c\nc\na\nb\n", "-machinefile f -n 4").prints(&["c c a b"]);
    place("rank 1=a slot=0\nrank 0=+n1\nrank 2=b\n", "-H a,b --rankfile f").prints(&["b a b"]);
    place("a\nb slots=two\n", "-f f").fails(1, &["f, line 2", "\"two\""]);
    place("a max_slots=1\n", "-hostfile f -n 2").fails(1, &["max_slots=1"]);
    place("rank 1=a\n", "-rf f").fails(1, &["does not place rank 0"]);
}

#[test]
fn a_host_without_slots_offers_its_cores() {
    let script = "echo a >f; export OMPI_MCA_orte_default_hostfile=f
        [ $(mpiexec -launcher fork echo | wc -l) = $(mpiexec -H localhost --map-by ppr:1:core echo | wc -l) ]";
    run(script).prints(&[]);
}
