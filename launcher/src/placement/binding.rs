//! Which CPUs each rank of a host gets.
//!
//! A rank is dealt a *domain*, such as a socket or the whole host. There it takes a *seat* on one CPU of each core
//! that it needs, the least used first. It is then bound to the parts that hold its seats.

use std::ops::Range;

use rankwire_bootstrap::Resource;
use rankwire_diagnose::text::counted;
use serde::{Deserialize, Serialize};

use super::machine::Machine;
use super::policy::{BindTo, CpuList, Level, MapBy, RankBy};

#[derive(Clone, Serialize, Deserialize)]
pub enum Binding {
    Rule(Rule),
    /// The CPUs of each rank in turn.
    Listed(Vec<CpuList>),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Rule {
    /// What the mask is made of.
    to: Resource,
    /// What `width` counts: cores or hardware threads.
    unit: Resource,
    width: usize,
    domain: Option<Resource>,
    /// How many ranks each domain takes in a row. With no number they go round.
    per: Option<u32>,
    order: RankBy,
    /// Whether only the mapping implies the binding, which then gives way when the host is oversubscribed.
    implied: bool,
}

/// Tries to take the seat with this number on this CPU, and tells whether it was free.
pub type Reserve<'a> = &'a mut dyn FnMut(usize, usize) -> Result<bool, String>;

/// The options that bear on binding.
#[derive(Clone, Copy, Default)]
pub struct Request<'a> {
    pub map_by: Option<MapBy>,
    pub bind_to: Option<&'a BindTo>,
    pub rank_by: Option<RankBy>,
    pub hwthreads: bool,
    pub cpus_per_rank: Option<u32>,
    /// The scheduler's number, which does not itself ask for a binding.
    pub cpus_per_task: Option<u32>,
}

impl Binding {
    /// `None` if ranks are not to be bound.
    pub fn new(request: Request) -> Option<Self> {
        let map = request.map_by.unwrap_or_default();
        let (hwthreads, width) = (request.hwthreads || map.hwthreads, map.width.or(request.cpus_per_rank));
        let (to, width) = match (request.bind_to, map.level) {
            (Some(BindTo::None), _) => return None,
            (Some(BindTo::Cpus(lists)), _) => return Some(Self::Listed(lists.to_vec())),
            (Some(&BindTo::Part(part, count)), _) => (part, count.or(width)),
            (None, _) if width.is_some() => {
                (if hwthreads { Resource::Thread } else { Resource::Core }, width)
            }
            (None, Level::Part(part)) => (part, None),
            (None, _) => return None,
        };
        let implied = request.bind_to.is_none() && width.is_none();
        let is_unit = matches!(to, Resource::Core | Resource::Thread);
        let width = width.or(request.cpus_per_task.filter(|_| is_unit)).unwrap_or(1) as usize;
        let unit = match to {
            Resource::Core if width == 1 => Resource::Core,
            Resource::Thread if width > 1 => Resource::Thread,
            _ if hwthreads => Resource::Thread,
            _ => Resource::Core,
        };
        let domain = if request.map_by.is_none() && !is_unit { Some(to) } else { map.part() };
        let order = request.rank_by.unwrap_or(if map.span { RankBy::Span } else { RankBy::Fill });
        Some(Self::Rule(Rule { to, unit, width, domain, per: map.per, order, implied }))
    }

    pub fn needs_caches(&self) -> bool {
        let is_cache = |part| matches!(part, Resource::Cache(_));
        matches!(self, Self::Rule(rule) if is_cache(rule.to) || rule.domain.is_some_and(is_cache))
    }

    /// The most seats that a rank takes.
    pub fn width(&self) -> usize {
        match self {
            Self::Rule(rule) => rule.width,
            Self::Listed(_) => 0,
        }
    }

    /// How many ranks can have CPUs to themselves.
    pub fn capacity(&self, machine: &Machine) -> usize {
        match *self {
            Self::Listed(ref lists) => lists.len(),
            Self::Rule(Rule { to: Resource::Thread, width, .. }) => machine.all().len() / width,
            Self::Rule(rule) => {
                machine.domains(rule.domain).iter().map(|domain| rule.room(machine, domain)).sum()
            }
        }
    }

    /// The CPUs of each of `ranks`, or none at all if they stay unbound. `before` ranks have their seats already.
    pub fn masks(
        &self,
        machine: &Machine,
        before: usize,
        ranks: usize,
        reserve: Reserve,
    ) -> Result<Vec<Vec<usize>>, String> {
        match self {
            Self::Rule(rule) => rule.masks(machine, before, ranks, reserve),
            Self::Listed(lists) => {
                let allowed = |cpu| match machine.all().any(|position| machine.cpu(position) == cpu) {
                    true => Ok(cpu),
                    false => Err(format!("the job may not use CPU {cpu}")),
                };
                let mask = |list: &CpuList| list.iter().cloned().flatten().map(allowed).collect();
                lists.iter().cycle().take(ranks).map(mask).collect()
            }
        }
    }
}

impl Rule {
    fn room(&self, machine: &Machine, domain: &Range<usize>) -> usize {
        machine.parts(self.unit, domain.clone()).len() / self.width
    }

    fn masks(
        mut self,
        machine: &Machine,
        before: usize,
        ranks: usize,
        reserve: Reserve,
    ) -> Result<Vec<Vec<usize>>, String> {
        let (cpus, cores) = (machine.all().len(), machine.parts(Resource::Core, machine.all()).len());
        let needed = (before + ranks) * self.width;
        if self.implied && needed > cpus {
            return Ok(Vec::new());
        }
        // Slurm's number of CPUs, for one, counts hardware threads.
        if self.width > cores || self.width > 1 && (cores + 1..=cpus).contains(&needed) {
            self.unit = Resource::Thread;
        }
        let (mut taken, parts) = (vec![0; cpus], machine.parts(self.to, machine.all()));
        for _ in 0..before {
            self.seat(machine, machine.all(), &mut taken, &mut |_, _| Ok(true))?;
        }
        let mask = |domain| {
            let seats = self.seat(machine, domain, &mut taken, reserve)?;
            let held = parts.iter().filter(|part| seats.iter().any(|seat| part.contains(seat)));
            Ok(held.cloned().flatten().map(|position| machine.cpu(position)).collect())
        };
        self.deal(machine, ranks).into_iter().map(mask).collect()
    }

    /// Each rank's domain. A full one is passed over until all are full.
    fn deal(&self, machine: &Machine, ranks: usize) -> Vec<Range<usize>> {
        let domains = machine.domains(self.domain);
        let mut rooms: Vec<_> = domains.iter().map(|domain| self.room(machine, domain)).collect();
        if rooms.iter().all(|&room| room == 0) {
            rooms.fill(1);
        }
        // Each entry has how many ranks its domain took before, and the domain.
        let (mut counts, mut dealt) = (vec![0; domains.len()], Vec::with_capacity(ranks));
        for rank in 0..ranks {
            let next = |&index: &usize| (counts[index] / rooms[index], counts[index] % rooms[index]);
            let index = match self.per {
                Some(per) => rank / per as usize % domains.len(),
                None => (0..domains.len()).filter(|&index| rooms[index] > 0).min_by_key(next).unwrap_or(0),
            };
            dealt.push((counts[index], index));
            counts[index] += 1;
        }
        match self.order {
            RankBy::Slot | RankBy::Node => {}
            RankBy::Fill => dealt.sort_by_key(|&(_, index)| index),
            RankBy::Span | RankBy::Part => dealt.sort_unstable(),
        }
        dealt.into_iter().map(|(_, index)| domains[index].clone()).collect()
    }

    /// Takes one rank's seats, in one socket if that has as free ones as the whole domain. `taken` has the number
    /// of seats known to be taken at each position.
    fn seat(
        &self,
        machine: &Machine,
        domain: Range<usize>,
        taken: &mut [usize],
        reserve: Reserve,
    ) -> Result<Vec<usize>, String> {
        let (mut pools, mut seats) = (machine.parts(Resource::Package, domain.clone()), Vec::new());
        pools.push(domain.clone());
        while seats.len() < self.width {
            let offer = |pool: &Range<usize>| {
                let mut units = machine.parts(self.unit, pool.clone());
                let load = |unit: &Range<usize>| taken[unit.clone()].iter().sum::<usize>();
                units.retain(|unit| !seats.iter().any(|seat| unit.contains(seat)));
                units.sort_by_key(load);
                let cost: usize = units.get(..self.width - seats.len())?.iter().map(load).sum();
                Some((cost, units[0].clone().min_by_key(|&position| taken[position])?))
            };
            let offers =
                pools.iter().filter(|pool| seats.iter().all(|seat| pool.contains(seat))).filter_map(offer);
            let Some((_, position)) = offers.min_by_key(|&(cost, _)| cost) else {
                let noun = if self.unit == Resource::Core { "core" } else { "CPU" };
                let there = counted(machine.parts(self.unit, domain).len(), noun);
                let place = if self.domain.is_some() { " in the part that it is mapped to" } else { "" };
                return Err(format!(
                    "a rank is to have {}, and the job has {there}{place}",
                    counted(self.width, noun)
                ));
            };
            if reserve(machine.cpu(position), taken[position])? {
                seats.push(position);
            }
            taken[position] += 1;
        }
        Ok(seats)
    }
}

/// Lists all of a rank's CPUs, as the kernel does: `0-3,8`.
pub fn describe(cpus: &[usize]) -> String {
    let mut cpus = cpus.to_vec();
    cpus.sort_unstable();
    let run = |run: &[usize]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    cpus.chunk_by(|a, b| b - a <= 1).map(run).collect::<Vec<_>>().join(",")
}
