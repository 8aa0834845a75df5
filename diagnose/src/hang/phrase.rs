//! Words for what one rank does, or several that do alike.

use super::ranks::Ranks;
use super::snapshot::{Kind, Label, Operation, Snapshot, Wait};
use crate::text::{counted, plain, span};

/// How many operations of one wait, and how many waits of one rank, are spelt out.
const MOST_SHOWN: usize = 3;

/// One operation, such as "receive from rank 1, tag 7, 8 bytes, on world".
pub fn operation(operation: &Operation) -> String {
    plain(&operations(&[(0, operation)], 1))
}

/// What one rank does, and for how long.
pub fn doing(snapshot: &Snapshot) -> String {
    plain(&activity(&[(0, snapshot)], 1))
}

pub(super) fn label(label: &Label) -> String {
    match label {
        Label::Tag(tag) => format!("tag {tag}"),
        Label::AnyTag => "any tag".into(),
        Label::Words(words) => words.clone(),
        Label::Collective { name, number: Some(number) } => format!("{name} (collective {number})"),
        Label::Collective { name, number: None } => name.clone(),
    }
}

pub(super) fn peers(peers: &Ranks) -> String {
    match peers.only() {
        Some(peer) => format!("rank {peer}"),
        None if peers.is_empty() => "a peer outside the job or the communicator".into(),
        None => format!("any of ranks {peers}"),
    }
}

/// Equal for ranks that [`activity`] can describe together: they differ in peers, tags and sizes only.
pub(super) fn likeness(snapshot: &Snapshot) -> String {
    let shapes = |operations: &[Operation]| -> Vec<_> {
        let shape = |it: &Operation| {
            let label = if matches!(it.label, Label::Tag(_)) { String::new() } else { label(&it.label) };
            (it.kind, label, it.communicator == "world")
        };
        operations.iter().take(MOST_SHOWN + 1).map(shape).collect()
    };
    let waits: Vec<_> =
        snapshot.waits.iter().map(|wait| (&wait.call, &wait.location, shapes(&wait.operations))).collect();
    format!("{waits:?} {:?} {} {:?}", shapes(unawaited(snapshot)), snapshot.away.is_some(), snapshot.epochs)
}

/// The operations that are shown beside the waits.
fn unawaited(snapshot: &Snapshot) -> &[Operation] {
    if snapshot.waits.is_empty() && snapshot.background.is_empty() {
        &snapshot.pending
    } else {
        &snapshot.background
    }
}

/// Describes ranks of one [`likeness`] in a job of `size`.
pub(super) fn activity(group: &[(u32, &Snapshot)], size: u32) -> String {
    let first = group[0].1;
    let mut parts: Vec<String> = (0..first.waits.len().min(MOST_SHOWN))
        .map(|index| {
            wait(&group.iter().map(|&(rank, it)| (rank, &it.waits[index])).collect::<Vec<_>>(), size)
        })
        .collect();
    if first.waits.len() > MOST_SHOWN {
        parts.push(format!("waits in {}", counted(first.waits.len() - MOST_SHOWN, "more thread")));
    } else if first.waits.is_empty() {
        parts.push(match group.iter().filter_map(|(_, it)| it.away).reduce(f64::min) {
            Some(seconds) => format!("computing for {}", span(seconds)),
            None => "running, and making calls".into(),
        });
    }
    if !unawaited(first).is_empty() {
        let lists: Vec<_> = group.iter().map(|&(rank, it)| (rank, unawaited(it))).collect();
        parts.push(format!("pending: {}", list(&lists, "; ", size)));
    }
    parts.extend(first.epochs.iter().cloned());
    parts.join("; ")
}

fn wait(group: &[(u32, &Wait)], size: u32) -> String {
    let first = group[0].1;
    let place = first.location.as_ref().map(|place| format!(" at {place}")).unwrap_or_default();
    let seconds = group.iter().map(|(_, wait)| wait.seconds).fold(f64::INFINITY, f64::min);
    let lists: Vec<_> = group.iter().map(|&(rank, wait)| (rank, &wait.operations[..])).collect();
    let colon = if first.operations.is_empty() { "" } else { ": " };
    format!("in {}{place} for {}{colon}{}", first.call, span(seconds), list(&lists, "; or ", size))
}

fn list(group: &[(u32, &[Operation])], separator: &str, size: u32) -> String {
    let len = group[0].1.len();
    let column = |index: usize| group.iter().map(|&(rank, list)| (rank, &list[index])).collect::<Vec<_>>();
    let shown = (0..len.min(MOST_SHOWN)).map(|index| operations(&column(index), size));
    shown.chain((len > MOST_SHOWN).then(|| "others".into())).collect::<Vec<_>>().join(separator)
}

fn operations(group: &[(u32, &Operation)], size: u32) -> String {
    let first = group[0].1;
    let all = || group.iter().map(|&(_, operation)| operation);
    let who = group_peers(group, size);
    let head = match first.kind {
        Kind::Send => format!("send to {who}"),
        Kind::Receive => format!("receive from {who}"),
        Kind::Probe => format!("probe for a message from {who}"),
        Kind::Message => format!("message from {who}"),
        Kind::Goodbye => {
            let peers: Ranks = all().flat_map(|it| it.peers.iter()).collect();
            let who = if peers.is_empty() { "its peers".into() } else { peers.named() };
            return format!("wait for {who} to take what was sent");
        }
        Kind::Described if first.peers.only().is_some() => {
            return format!("{}, which needs {who}", label(&first.label));
        }
        Kind::Described => return label(&first.label),
        Kind::Task => return "work in the background".into(),
    };
    let tags = all().filter_map(|it| if let Label::Tag(tag) = it.label { Some(tag as u32) } else { None });
    let label = match tags.collect::<Ranks>() {
        tags if tags.is_empty() || tags.only().is_some() => label(&first.label),
        tags => format!("tags {tags}"),
    };
    let (least, most) =
        all().fold((u64::MAX, 0), |(least, most), it| (least.min(it.bytes), most.max(it.bytes)));
    let bytes = match first.kind {
        Kind::Probe => String::new(),
        _ if least != most => format!(", {least} to {}", counted(most, "byte")),
        _ => format!(", {}", counted(least, "byte")),
    };
    let others = if all().all(|it| it.communicator == first.communicator) { "" } else { " and others" };
    format!("{head}, {label}{bytes}, on {}{others}", first.communicator)
}

/// Names the peers of a group, where possible by their distance round the ring of all ranks.
fn group_peers(group: &[(u32, &Operation)], size: u32) -> String {
    let first = &group[0].1.peers;
    if group.iter().all(|(_, it)| it.peers == *first) {
        return peers(first);
    }
    let size = i64::from(size);
    let distance = |&(rank, it): &(u32, &Operation)| {
        Some((i64::from(it.peers.only()?) - i64::from(rank)).rem_euclid(size))
    };
    match distance(&group[0]).filter(|&step| group.iter().all(|member| distance(member) == Some(step))) {
        Some(step) => format!("rank r{:+}", if 2 * step > size { step - size } else { step }),
        None => {
            format!("one of ranks {}", group.iter().flat_map(|(_, it)| it.peers.iter()).collect::<Ranks>())
        }
    }
}
