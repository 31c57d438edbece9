use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rampion_profile::{Cost, Flow, Span, Traffic, bin_width};

use super::*;

const HOSTILE: &str = "</title><script>alert(\"&\")</script>\\\n";

fn subject<'a>() -> Subject<'a> {
    Subject { command: HOSTILE.to_owned(), hosts: 2, host_of: &|_| HOSTILE, verdict: Some(HOSTILE) }
}

/// A rank of a ring, which works for one second of ten, or for nine if it is rank 7.
fn account(size: u32, rank: u32) -> Account {
    let time = if rank == 7 { 1_000_000_000 } else { 9_000_000_000 };
    let (cost, flow) = (Cost { calls: 1000, time, waited: time / 4 * 3 }, Flow { messages: 1000, bytes: 8192 * 1000 });
    let ring = Traffic { peers: vec![(((rank + 1) % size / bin_width(size)) as u8, flow)], sizes: vec![(14, flow)] };
    Account {
        length: 10_000_000_000,
        has_finalized: rank != 2,
        in_mpi: cost,
        calls: vec![Default::default(), ("MPI_Sendrecv".to_owned(), cost)],
        communicators: vec![Default::default(), (HOSTILE.to_owned(), flow)],
        traffic: [ring, Traffic::default(), Traffic::default()],
        timeline: vec![Span { start: 1500, end: 4001, cost, call: 1, communicator: 1, peer: 1, ..Span::default() }],
        ..Account::default()
    }
}

/// Rank 3 is lost.
fn totals(size: u32) -> Totals {
    let mut totals = Totals::default();
    (0..size).filter(|rank| *rank != 3).for_each(|rank| totals.add(size, rank, &account(size, rank)));
    totals
}

#[test]
fn the_summary_adds_up_the_ranks() {
    let expected = "profile: 9 ranks on 2 hosts, for 10.0 s
  MPI_Finalize was not completed by rank 2.
  Nothing came from rank 3.
  Time: 20.0% outside MPI, 60.0% waiting, 20.0% moving data
    Call                 Calls  Per rank  Of run  Waiting   Most
    MPI_Sendrecv         8,000    8.00 s   80.0%    75.0%   9.00 s on rank 8
  Slowest outside MPI: rank 7 on b (9.00 s), rank 0 on b (1.00 s), rank 1 on b (1.00 s); the mean is 2.00 s
  Point to point: 62.5 MiB in 8,000 messages";
    assert_eq!(summary::write(&totals(9), &Subject { host_of: &|_| "b", ..subject() }), expected);
}

#[test]
fn a_page_of_many_ranks_is_binned_and_names_stay_text() {
    let page = page::write(&totals(10_001), &subject());
    assert!(page.len() < 200_000 && !page.contains("<script"));
    assert!(page.contains("<td>&lt;/title&gt;&lt;script&gt;alert(&quot;&amp;&quot;)"));
    assert!(page.contains("ranks 9954-10000 to ranks 0-78: 7.81 MiB in 1,000 messages"));
}

fn timeline(accounts: &[Account]) -> serde_json::Value {
    let mut bytes = Vec::new();
    let mut trace = Trace::new(&mut bytes);
    (0..).zip(accounts).for_each(|(rank, account)| trace.add(rank, HOSTILE, account));
    trace.finish().unwrap();
    serde_json::from_slice::<serde_json::Value>(&bytes).unwrap()["traceEvents"].take()
}

#[test]
fn the_timeline_is_json_whatever_the_names() {
    assert_eq!(timeline(&[]), serde_json::json!([]));
    let call = &timeline(&[account(2, 0), account(2, 1)])[7];
    assert!(call["name"] == "MPI_Sendrecv" && call["pid"] == 2 && call["ts"] == 1.5 && call["dur"] == 2.501);
    assert!(call["args"]["communicator"] == HOSTILE && call["args"]["to"] == 0);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 100, ..Default::default() })]

    #[test]
    fn any_numbers_can_be_shown(
        numbers in prop::array::uniform6(prop_oneof![Just(0), Just(u64::MAX), any::<u64>()]),
        index: u8,
        size in 1..300u32,
    ) {
        let [calls, time, waited, length, messages, bytes] = numbers;
        let (cost, flow) = (Cost { calls, time, waited }, Flow { messages, bytes });
        let mut wild = Account { began: time, length, in_mpi: cost, ..account(size, 0) };
        (wild.calls[1].1, wild.communicators[1].1) = (cost, flow);
        wild.traffic[1] = Traffic { peers: vec![(index, flow)], sizes: vec![(index, flow)] };
        wild.timeline = vec![Span { start: time, end: waited, call: index.into(), communicator: index, ..wild.timeline[0] }];
        let mut totals = Totals::default();
        [0, 0, size - 1].into_iter().for_each(|rank| totals.add(size, rank, &wild));
        let text = summary::write(&totals, &subject()) + &page::write(&totals, &subject());
        prop_assert!(!text.contains("NaN") && timeline(&[wild]).is_array());
    }
}
