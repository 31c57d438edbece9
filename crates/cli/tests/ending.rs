//! Failures and signals: one report, the right status, and nothing left behind.

mod support;

use support::{eventually, kill, run, start, state};

fn all_end(pids: &[i32]) {
    eventually("the job's processes to end", || pids.iter().all(|pid| state(*pid).is_none()));
}

#[test]
fn the_first_failure_is_reported_once() {
    run("mpiexec -n 4 sh -c 'exit 7'").fails(7, &["exited with status 7"]);
    run("mpiexec -n 3 rank abort").fails(42, &["rank 2 on ", ": gave up"]);
    run("rank abort-256").fails(1, &["rank 0 on ", ": gave up"]);
    run("mpiexec -n 3 rank exit").fails(1, &["rank 2", "without calling MPI_Finalize"]);
    run("mpiexec -n 2 rank resume").fails(1, &["rank 1", "without calling MPI_Finalize"]);
    run("mpiexec -n 1 rank check : -n 1 true").fails(1, &["rank 1", "without calling MPI_Init"]);
    run("mpiexec -n 1 sleep 1000 : -n 1 sh -c 'kill -9 $$'").fails(137, &["rank 1", "SIGKILL"]);
}

#[test]
fn a_crash_gives_a_backtrace_and_keeps_the_last_line() {
    for program in ["rank crash", "sh -c 'rank crash 2>&-; sleep 1000' 2>&1 | grep -v ^Floating >&2"] {
        let ended = run(&format!("mpiexec -n 2 {program}"));
        assert_eq!(ended.status, 136);
        for phrase in ["rank 1 on ", "SIGFPE", "crash_here at ", "rank.rs:"] {
            assert!(ended.errors.contains(phrase), "{ended:#?}");
        }
        assert!((ended.output + &ended.errors).contains("last words\n"));
    }
}

#[test]
fn a_failure_after_finalizing_lets_the_others_finish() {
    assert_eq!(run("mpiexec -n 2 rank late-failure").fails(4, &["rank 1"]).output, "results\n");
}

#[test]
fn a_lost_peer_is_blamed_unless_the_cause_is_known() {
    run("mpiexec -launcher fork -H a,b,c rank lost-then-exit").fails(7, &["rank 2 on c exited with status 7"]);
    run("mpiexec -launcher fork -H a,b,c rank lost").fails(1, &["rank 2 on c cannot be reached", "connection reset"]);
}

#[test]
fn a_timeout_ends_even_ranks_that_ignore_it() {
    run("RAMPION_GRACE=0 mpiexec --timeout 1 -n 2 sh -c 'trap \"\" TERM; sleep 1000'").fails(124, &["after 1 s"]);
}

#[test]
fn signals_reach_the_ranks_and_sigterm_leaves_them_time() {
    let traps = "trap \"echo one\" USR1; trap \"echo two\" USR2; trap \"sleep 0.3; echo saved; exit\" TERM";
    let body = "echo $$; while :; do sleep 1000 & wait; done";
    let mut script = start(&format!("RAMPION_GRACE=50 exec mpiexec -n 1 bash -c '{traps}; {body}'"));
    let rank = script.pids(1)[0];
    for (signal, answer) in [(libc::SIGUSR1, "one"), (libc::SIGUSR2, "two")] {
        kill(script.pid(), signal);
        assert_eq!(script.line(), answer);
    }
    kill(script.pid(), libc::SIGTSTP);
    eventually("the job to stop", || [rank, script.pid()].map(state) == [Some('T'); 2]);
    kill(script.pid(), libc::SIGCONT);
    eventually("the rank to go on", || state(rank) != Some('T'));
    kill(script.pid(), libc::SIGTERM);
    assert_eq!(script.end().fails(143, &["SIGTERM"]).output, "saved\n");
}

#[test]
fn a_program_behind_a_wrapper_has_its_grace_too() {
    let program = "trap 'sleep 0.3; echo saved; exit' TERM; echo ready; while :; do sleep 1000 & wait; done";
    let mut script = start(&format!("echo \"{program}\" >p; RAMPION_GRACE=50 exec mpiexec -n 1 sh -c 'bash p; :'"));
    assert_eq!(script.line(), "ready");
    kill(script.pid(), libc::SIGTERM);
    assert_eq!(script.end().fails(143, &["SIGTERM"]).output, "saved\n");
}

#[test]
fn nothing_outlives_the_job() {
    let with_daemon = "sh -c 'setsid sleep 1000 >&- 2>&- & echo $!; rank hold; :'";
    for hosts in ["", "-launcher fork -H a"] {
        for victim in ["launcher", "agent"] {
            let mut script = start(&format!("exec mpiexec {hosts} -n 1 {with_daemon}"));
            let pids = script.pids(2);
            kill(if victim == "agent" { pids[1] } else { script.pid() }, libc::SIGKILL);
            all_end(&pids);
            let ended = script.end();
            if victim == "agent" {
                ended.fails(1, &["the agent", "SIGKILL"]);
            }
        }
    }
    let mut script = start("mpiexec -n 1 sh -c 'setsid sleep 1000 >&- 2>&- & echo $!'");
    let daemon = script.pids(1)[0];
    script.end().prints(&[]);
    assert_eq!(state(daemon), None);
}
