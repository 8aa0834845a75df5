use super::*;

/// A rank that waits for any of `needs`, with `(peer, sent, handled)` for each link.
fn waiting(needs: &[u32], links: &[(u32, u64, u64)]) -> Snapshot {
    let needs: Ranks = needs.iter().copied().collect();
    let receive = Operation {
        kind: Kind::Receive,
        peers: needs.clone(),
        label: Label::Tag(0),
        communicator: "world".into(),
        bytes: 8,
        buffering: None,
    };
    let wait = Wait { serial: 1, call: "recv".into(), operations: vec![receive], ..Wait::default() };
    let links = links.iter().map(|&(peer, sent, handled)| Link { peer, sent, handled, ..Link::default() });
    Snapshot { waits: vec![wait], needs, links: links.collect(), ..Snapshot::default() }
}

fn round(snapshots: impl IntoIterator<Item = Snapshot>) -> Vec<Standing> {
    snapshots.into_iter().map(|snapshot| Standing::Seen(Box::new(snapshot))).collect()
}

fn pair() -> [Snapshot; 2] {
    [waiting(&[1], &[(1, 3, 5)]), waiting(&[0], &[(0, 5, 3)])]
}

#[test]
fn any_flaw_in_either_round_spoils_the_proof() {
    let sound = round(pair());
    assert_eq!(deadlocked(&sound, &sound), [0, 1]);
    let flaws: [fn(&mut Snapshot); 6] = [
        |it| it.waits.clear(),
        |it| it.doubt = Some(Doubt::Outside),
        |it| it.links[0].sent += 1,
        |it| it.links[0].handled -= 1,
        |it| it.links[0].busy = true,
        |it| it.needs = [0, 1, 2].into_iter().collect(),
    ];
    for (flaw, rank) in flaws.into_iter().flat_map(|flaw| [(flaw, 0), (flaw, 1)]) {
        let mut flawed = pair();
        flaw(&mut flawed[rank]);
        let flawed = round(flawed);
        for (earlier, later) in [(&sound, &flawed), (&flawed, &sound), (&flawed, &flawed)] {
            assert_eq!(deadlocked(earlier, later), [0_u32; 0], "{flawed:?}");
        }
    }
}

#[test]
fn rounds_that_each_look_stuck_must_also_agree() {
    let moved = round([waiting(&[1], &[(1, 4, 5)]), waiting(&[0], &[(0, 5, 4)])]);
    assert_eq!(deadlocked(&round(pair()), &moved), [0_u32; 0]);
    let mut renewed = pair();
    renewed[1].waits[0].serial += 1;
    assert_eq!(deadlocked(&round(pair()), &round(renewed)), [0_u32; 0]);
}

#[test]
fn one_rank_that_runs_saves_all_that_depend_on_it() {
    let mut ranks = round([&[1][..], &[0, 2], &[5], &[4], &[3]].map(|needs| waiting(needs, &[])));
    ranks.push(Standing::Silent);
    assert_eq!(deadlocked(&ranks, &ranks), [3, 4]);
}

#[test]
fn a_rank_that_is_gone_counts_once_its_peer_can_tell() {
    let stuck = |links: &[_], closed: bool, gone: Standing| {
        let mut snapshot = waiting(&[1], links);
        snapshot.links.iter_mut().for_each(|link| link.closed = closed);
        let ranks = [Standing::Seen(Box::new(snapshot)), gone];
        !deadlocked(&ranks, &ranks).is_empty()
    };
    assert!(stuck(&[], false, Standing::Finalized) && stuck(&[(1, 1, 1)], true, Standing::Dead));
    assert!(!stuck(&[(1, 1, 0)], false, Standing::Finalized) && !stuck(&[], false, Standing::Dead));
}

#[test]
fn a_report_fits_a_screen_and_a_name_forges_no_line() {
    let (hosts, all): (_, Vec<u32>) = (["node"; 256], (0..256).collect());
    let mut ranks: Vec<_> = (0..256).map(|rank| waiting(&[(rank + 1) % 256], &[])).collect();
    let report =
        |ranks: &[Snapshot]| Picture { standings: &round(ranks.to_vec()), hosts: &hosts }.deadlock(&all);
    assert_eq!(
        report(&ranks),
        "deadlock: ranks 0-255 can never go on
  ranks 0-255 on node: in recv for 0 ms: receive from rank r+1, tag 0, 8 bytes, on world
  cycle: 0 -> 1 -> 2 -> 3 -> ... -> 254 -> 255 -> 0 (256 ranks)"
    );
    for (rank, snapshot) in ranks.iter_mut().enumerate() {
        snapshot.waits[0].location = Some(format!("a\nb\x1b.rs:{rank}"));
    }
    let report = report(&ranks);
    assert!(
        report.lines().count() < 40 && !report.contains('\x1b') && report.contains("not shown"),
        "{report}"
    );
}
