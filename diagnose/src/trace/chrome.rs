//! The JSON of Chrome's trace events, which Perfetto reads.

use std::collections::HashMap;
use std::fmt;
use std::io::{self, Write};

use serde_json::json;

use super::event::{Message, Side};
use super::timeline::{End, Flow, Timeline};

/// Nanoseconds, shown as the format's microseconds.
struct Micros(i64);

impl fmt::Display for Micros {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{:03}", self.0.max(0) / 1000, self.0.max(0) % 1000)
    }
}

/// Writes a process for each rank, and in it a thread for each that made calls. The first has the
/// rank as its id. `offsets` has one for each host.
pub(super) fn write(
    out: &mut impl Write,
    trace: &Timeline,
    offsets: &[i64],
    flows: &[Flow],
) -> io::Result<()> {
    let aligned = |rank: u32, time: u64| offsets[trace.host_of[rank as usize]].saturating_add_unsigned(time);
    let starts = (0..)
        .zip(&trace.tracks)
        .flat_map(|(rank, it)| it.slices.iter().map(move |it| aligned(rank, it.start)));
    let zero = starts.min().unwrap_or(0);
    let stamp = |rank, time| Micros(aligned(rank, time).saturating_sub(zero));
    let mut origins = vec![(String::new(), None); trace.origins.len()];
    for ((name, place), &index) in &trace.origins {
        let place = place.as_ref().map(|(file, line)| format!("\"at\":{}", json!(format!("{file}:{line}"))));
        origins[index as usize] = (json!(name).to_string(), place);
    }

    let other = json!({ "dropped_events": trace.dropped() });
    write!(out, "{{\"displayTimeUnit\":\"ns\",\"otherData\":{other},\"traceEvents\":[")?;
    let (mut tids, mut spare_tid) = (HashMap::new(), trace.tracks.len() as u32);
    for (rank, track) in (0..).zip(&trace.tracks) {
        let label =
            |what, tid, args| json!({ "ph": "M", "name": what, "pid": rank, "tid": tid, "args": args });
        let name = format!("rank {rank} on {}", trace.hosts[trace.host_of[rank as usize]]);
        let comma = if rank == 0 { "" } else { "," };
        write!(out, "{comma}\n{}", label("process_name", rank, json!({ "name": name })))?;
        write!(out, ",\n{}", label("process_sort_index", rank, json!({ "sort_index": rank })))?;
        write!(out, ",\n{}", label("thread_name", rank, json!({ "name": format!("rank {rank}") })))?;

        // A slice's arguments are those of its message, if it has just one.
        let mut messages = vec![(0_u32, None::<&Message>); track.slices.len()];
        for End { message, slice, .. } in &track.ends {
            messages[*slice as usize] = (messages[*slice as usize].0 + 1, Some(message));
        }
        for (index, (slice, messages)) in track.slices.iter().zip(messages).enumerate() {
            let tid = *tids.entry((rank, slice.thread)).or_insert(if index == 0 { rank } else { spare_tid });
            if tid == spare_tid {
                spare_tid += 1;
                let name = format!("rank {rank}, thread {}", slice.thread);
                write!(out, ",\n{}", label("thread_name", tid, json!({ "name": name })))?;
            }
            let (name, place) = &origins[slice.origin as usize];
            let about = match messages {
                _ if slice.unfinished => Some("\"unfinished\":true".into()),
                (_, None) => None,
                (1, Some(Message { side, peer, tag, bytes, .. })) => {
                    let way = if *side == Side::Sent { "to" } else { "from" };
                    Some(format!("\"{way}\":{peer},\"tag\":{tag},\"bytes\":{bytes}"))
                }
                (count, _) => Some(format!("\"messages\":{count}")),
            };
            let args = about.iter().chain(place).map(String::as_str).collect::<Vec<_>>().join(",");
            let (ts, dur) = (stamp(rank, slice.start), Micros(slice.end.wrapping_sub(slice.start) as i64));
            write!(out, ",\n{{\"ph\":\"X\",\"cat\":\"call\",\"name\":{name},\"pid\":{rank},\"tid\":{tid},")?;
            write!(out, "\"ts\":{ts},\"dur\":{dur},\"args\":{{{args}}}}}")?;
        }
    }
    for (id, Flow { from, to }) in (1_u64..).zip(flows) {
        // A nanosecond inside its slice, an end binds to that one whatever the rounding.
        for (phase, &(rank, end), inward) in [(r#""s""#, from, 1), (r#""f","bp":"e""#, to, -1)] {
            let tid = tids[&(rank, trace.tracks[rank as usize].slices[end.slice as usize].thread)];
            let ts = stamp(rank, end.time.saturating_add_signed(inward));
            write!(out, ",\n{{\"ph\":{phase},\"cat\":\"message\",\"name\":\"message\",\"id\":{id},")?;
            write!(out, "\"pid\":{rank},\"tid\":{tid},\"ts\":{ts}}}")?;
        }
    }
    writeln!(out, "\n]}}")
}
