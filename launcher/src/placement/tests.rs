use super::*;

fn summary(hosts: &[Host]) -> String {
    hosts.iter().map(|host| format!("{}={}", host.destination(), host.slots)).collect::<Vec<_>>().join(" ")
}

fn parse(bytes: &[u8]) -> Result<Vec<Host>, (usize, String)> {
    hostfile::parse(bytes, hostfile::parse_line)
}

fn read(text: &str) -> String {
    summary(&parse(text.as_bytes()).unwrap())
}

fn mapped(text: &str, ranks: Option<u64>, by: &str) -> Result<String, String> {
    let hosts = parse(text.as_bytes()).unwrap();
    Ok(map(&hosts, ranks, by.parse()?)?.into_iter().map(|index| hosts[index].name.as_str()).collect())
}

#[test]
fn the_three_forms_mix() {
    assert_eq!(read("a slots=2 max_slots=4\nb:3\nc\na\nC\nd max-slots=2\n"), "a=3 b=3 c=2 d=2");
    assert_eq!(
        read("n1.x.org\nn1.y.org:2\nme@10.0.0.1:2\nb user=you"),
        "n1.x.org=1 n1.y.org=2 me@10.0.0.1=2 you@b=1"
    );
    assert_eq!(read("[::1]:2\n::1\nme@[fe80::1%eth0]\nfd00::2 slots=3"), "::1=3 me@fe80::1%eth0=1 fd00::2=3");
}

#[test]
fn files_as_editors_save_them_read_like_clean_ones() {
    let clean = "# caf\u{e9}\na slots=2\n\nb:3 # spare\n";
    let utf16 =
        |bytes: fn(u16) -> [u8; 2]| format!("\u{feff}{clean}").encode_utf16().flat_map(bytes).collect();
    let saved: [Vec<u8>; 8] = [
        clean.replace('\n', "\r\n").into(),
        clean.replace('\n', "\r").into(),
        format!("\u{feff}{}", clean.trim_end()).into(),
        "\t a\tSLOTS = 2 \n b : 3".into(),
        "a\u{a0}Slots=2\n\u{feff}b:3\r\n\u{1a}".into(),
        b"# caf\xe9\na slots=2\nb:3".into(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
    ];
    for bytes in saved {
        assert_eq!(summary(&parse(&bytes).unwrap()), "a=2 b=3", "{bytes:?}");
    }
}

#[test]
fn ranges_expand_as_in_slurm() {
    assert_eq!(read("b04-[09-10],c"), "b04-09=1 b04-10=1 c=1");
    assert_eq!(read("r[1-2]n[1,3]:2"), "r1n1=2 r1n3=2 r2n1=2 r2n3=2");
    assert_eq!(read("n[9-10].ib:4(x2)"), "n9.ib=4 n10.ib=4");
    assert_eq!(ranges::expand_counts("2(x3),1").unwrap(), [2, 2, 2, 1]);
    assert_eq!(ranges::expand("n[1-256]x[1-256]").unwrap().len(), limits::MAX_HOSTS);
    assert!(ranges::expand("n[99999999999999999999]").unwrap_err().contains("too large"));
    assert!(ranges::expand_counts("2(x99999999999)").unwrap_err().contains("limit"));
}

#[test]
fn a_mistake_gives_its_line_and_cause() {
    for (line, cause) in [
        ("b slots=two", "\"two\" is not a number"),
        ("b:0", "\"0\" is not a number"),
        ("b slot=2", "unknown key \"slot\""),
        ("b 4", "HOST:N"),
        ("b:2 slots=2", "keep one"),
        ("b slots=1 slots=2", "twice"),
        ("b slots=4 max_slots=2", "max_slots=2"),
        ("slots=2", "must come before"),
        ("-v", "not a host name"),
        ("-l@b", "not a user name"),
        ("b;c", "not a host name"),
        ("[::1", "[IPV6-ADDRESS]"),
        ("n[1-", "no `]`"),
        ("n[5-1]", "backwards"),
        ("n[0-99999999999999999999999]", "limit"),
        ("n[1-300]x[1-300]", "limit"),
        ("you@a", "one user"),
        ("b port=0", "not a port"),
        ("a port=23", "another port"),
        ("b ifhn=x;y", "not a name or an address"),
        ("b binding=sockets", "none of"),
        ("b binding=user:3-1", "not a list of CPUs"),
    ] {
        let (number, message) = parse(format!("me@a port=22\r\n\r\n{line}\r\n").as_bytes()).unwrap_err();
        assert!(number == 3 && message.contains(cause), "{line}: {number}: {message}");
    }
}

#[test]
fn ranks_fill_slots_and_then_go_round_again() {
    assert_eq!(mapped("a:2\nb", None, "slot").unwrap(), "aab");
    assert_eq!(mapped("a:2\nb", Some(7), "slot").unwrap(), "aabaaba");
    assert_eq!(mapped("a:3\nb\nc:2", None, "node").unwrap(), "abcaca");
    assert_eq!(mapped("a slots=2 max_slots=3\nb", Some(7), "slot").unwrap(), "aababbb");
    assert!(mapped("a slots=1 max_slots=2", Some(3), "node").unwrap_err().contains("allow 2"));
}
