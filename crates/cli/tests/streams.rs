//! Standard input, output and error.

mod support;

use std::io::{Read, Write};

use support::{run, start};

#[test]
fn input_arrives_exactly_on_any_host() {
    for flags in ["-n 2", "-n 3 --stdin 2", "-launcher fork -H a,b"] {
        run(&format!("cat bin/rank | head -c 1000000 >sent; cat sent | mpiexec {flags} cat | cmp - sent")).prints(&[]);
    }
    run("echo a | mpiexec -n 1 --stdin none cat").prints(&[]);
}

#[test]
fn input_that_no_rank_reads_is_left_for_the_script() {
    run("seq 2 | while read n; do mpiexec -n 1 echo $n; done").prints(&["1", "2"]);
}

#[test]
fn a_prompt_appears_before_its_answer() {
    let mut script = start("mpiexec -n 1 sh -c 'printf \"Name? \"; read name; echo Hello, $name'");
    let mut prompt = [0; 6];
    script.output.read_exact(&mut prompt).unwrap();
    assert_eq!(&prompt, b"Name? ");
    script.child.stdin.as_ref().unwrap().write_all(b"Ada\n").unwrap();
    script.end().prints(&["Hello, Ada"]);
}

#[test]
fn lines_stay_whole_and_in_order_for_a_slow_reader() {
    let ended = run("mpiexec -n 4 sh -c 'seq -f \"$PMI_RANK %g of a rather long line\" 30000' | (sleep 1.5; cat)");
    let mut next = [1; 4];
    for line in ended.output.lines() {
        let rank: usize = line[..1].parse().unwrap();
        assert_eq!(line, format!("{rank} {} of a rather long line", next[rank]));
        next[rank] += 1;
    }
    assert_eq!(next, [30001; 4]);
}

#[test]
fn output_can_be_tagged_or_sent_to_files() {
    let both = "sh -c 'echo out; echo err >&2'";
    run(&format!("mpiexec -n 1 --tag-output {both} 2>&1")).prints(&["[1,0]<stdout>: out", "[1,0]<stderr>: err"]);
    run(&format!("echo old >o1; mpiexec -n 2 -outfile-pattern o%r -errfile-pattern e {both}; grep . o0 o1 e"))
        .prints(&["o0:out", "o1:out", "e:err", "e:err"]);
    run(&format!("mpiexec -n 1 --output-filename d:nocopy {both}; grep -r . d"))
        .prints(&["d/1/rank.0/stdout:out", "d/1/rank.0/stderr:err"]);
}

#[test]
fn a_filter_that_a_rank_started_may_finish() {
    run("mpiexec -n 1 bash -c 'echo a > >(sleep 0.2; cat)'").prints(&["a"]);
}

#[test]
fn a_closed_reader_ends_the_job_and_a_full_disk_fails_it() {
    let ended = run("mpiexec -n 2 yes | head -1");
    assert_eq!((ended.status, ended.output.as_str(), ended.errors.as_str()), (141, "y\n", ""));
    run("mpiexec -n 1 echo a >/dev/full").fails(1, &["No space left"]);
}
