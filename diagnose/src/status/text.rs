//! A status as text.

use std::fmt;

use super::view::{Answer, JobList, JobStatus};
use crate::hang::Ranks;
use crate::text::{plain, span};

/// Counters are wrapped at this column.
const WIDTH: usize = 100;

impl fmt::Display for JobList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&jobs(&self.jobs))
    }
}

impl fmt::Display for JobStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&job(self))
    }
}

fn command(job: &JobStatus) -> String {
    let quoted = |word: &String| shlex::try_quote(word).map_or_else(|_| word.clone(), Into::into);
    job.command.iter().map(quoted).collect::<Vec<_>>().join(" ")
}

fn join(lines: Vec<String>) -> String {
    lines.iter().map(|line| plain(line) + "\n").collect()
}

fn jobs(jobs: &[JobStatus]) -> String {
    if jobs.is_empty() {
        return "You have no jobs running on this host.\n".into();
    }
    let row = |job: &JobStatus| match job.answers {
        true => format!(
            "{:<8} {:>5} {:>5} {:>8}  {}",
            job.job,
            job.size,
            job.hosts.len(),
            span(job.seconds),
            command(job)
        ),
        false => format!("{:<8} does not answer; is it suspended?", job.job),
    };
    join(["JOB      RANKS HOSTS     TIME  COMMAND".into()].into_iter().chain(jobs.iter().map(row)).collect())
}

fn job(job: &JobStatus) -> String {
    let mut lines = vec![format!("job {}, running for {}: {}", job.job, span(job.seconds), command(job))];
    for rank in &job.ranks {
        let pid = rank.answer.as_ref().map(|answer| format!(" (pid {})", answer.pid)).unwrap_or_default();
        lines.extend([String::new(), format!("rank {} on {}{pid}: {}", rank.rank, rank.host, rank.doing)]);
        rank.answer.iter().for_each(|answer| add_figures(answer, &mut lines));
    }
    join(lines)
}

fn add_figures(answer: &Answer, lines: &mut Vec<String>) {
    let Answer { posted, unexpected, .. } = answer;
    lines.push(format!(
        "  posted receives: {} (peak {}); unexpected messages: {} (peak {})",
        posted.depth, posted.peak, unexpected.depth, unexpected.peak
    ));
    for module in &answer.modules {
        let is_named = !module.resource.is_empty() && module.resource != module.transport;
        let name = if is_named {
            format!("{} on {}", module.transport, module.resource)
        } else {
            module.transport.clone()
        };
        let links = answer
            .links
            .iter()
            .filter(|it| (&it.transport, &it.resource) == (&module.transport, &module.resource));
        let peers: Vec<String> = links
            .map(|links| {
                let detail = links.detail.as_ref().map(|detail| format!(" ({detail})")).unwrap_or_default();
                format!("to {}{detail}", links.peers.iter().copied().collect::<Ranks>().named())
            })
            .collect();
        lines.push(format!(
            "  {name}: {}",
            if peers.is_empty() { "no links".into() } else { peers.join(", ") }
        ));
        let mut rows = Vec::<String>::new();
        for word in module.counters.iter().map(|(name, value)| format!(" {name}={value}")) {
            match rows.last_mut().filter(|row| row.len() + word.len() <= WIDTH) {
                Some(row) => row.push_str(&word),
                None => rows.push(format!("   {word}")),
            }
        }
        lines.extend(rows);
    }
}
