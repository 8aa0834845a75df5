//! Table slots by pattern, oldest first.
//!
//! This is a chained hash table of its own because programs count their tags up: neighbouring tags get
//! neighbouring buckets, so a deep queue is walked through memory in order. A general table misses the
//! cache on every step, which takes several times as long.

use crate::envelope::Envelope;
use crate::list::{END, slot_in};

/// How many tags in a row have their buckets in a row.
const ROW: u32 = 256;

/// The slots of one pattern form a circle, and its oldest is in a bucket's chain.
#[derive(Clone, Copy, Default)]
struct Node {
    pattern: Envelope,
    previous: u32,
    next: u32,
    /// On the oldest: the oldest of the bucket's next pattern.
    chain: u32,
}

#[derive(Default)]
pub(crate) struct Index {
    /// None, or a power of two of them, and no fewer than there are patterns.
    buckets: Vec<u32>,
    /// By slot.
    nodes: Vec<Node>,
    patterns: usize,
}

/// Where a pattern's oldest slot is, or would be linked in.
#[derive(Clone, Copy)]
struct Place {
    bucket: usize,
    /// The slot before it in the chain.
    after: u32,
    head: u32,
}

impl Index {
    pub fn head(&self, pattern: &Envelope) -> Option<u32> {
        Some(self.find(pattern).head).filter(|&head| head != END)
    }

    /// The pattern of a slot that is in the index.
    pub fn pattern(&self, slot: u32) -> Envelope {
        self.nodes[slot as usize].pattern
    }

    /// Makes room for `more` patterns.
    #[inline]
    pub fn reserve(&mut self, more: usize) {
        if self.patterns + more > self.buckets.len() {
            self.spread((self.patterns + more).next_power_of_two());
        }
    }

    #[inline]
    pub fn push(&mut self, pattern: Envelope, slot: u32) {
        self.reserve(1);
        let place = self.find(&pattern);
        *slot_in(&mut self.nodes, slot) = Node { pattern, previous: slot, next: slot, chain: END };
        if place.head == END {
            self.patterns += 1;
            *self.link_to(place) = slot;
        } else {
            self.put_before(place.head, slot);
        }
    }

    /// Inserts `slot` before the first of its pattern that is `later`.
    pub fn insert(&mut self, pattern: Envelope, slot: u32, later: impl Fn(u32) -> bool) {
        let place = self.find(&pattern);
        let next = |&other: &u32| Some(self.nodes[other as usize].next).filter(|&next| next != place.head);
        let Some(successor) = std::iter::successors(self.head(&pattern), next).find(|&other| later(other))
        else {
            return self.push(pattern, slot);
        };
        let chain = self.nodes[place.head as usize].chain;
        *slot_in(&mut self.nodes, slot) = Node { pattern, previous: slot, next: slot, chain };
        self.put_before(successor, slot);
        if successor == place.head {
            *self.link_to(place) = slot;
        }
    }

    /// Removes the oldest slot of a pattern.
    #[inline]
    pub fn pop(&mut self, pattern: &Envelope) -> Option<u32> {
        let place = self.find(pattern);
        (place.head != END).then(|| self.unlink(place, place.head))
    }

    /// Removes a slot that is in the index.
    pub fn remove(&mut self, slot: u32) {
        self.unlink(self.find(&self.pattern(slot)), slot);
    }

    #[inline]
    fn bucket(&self, Envelope { context, source, tag }: &Envelope) -> usize {
        let mix = |word: u64| word.wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(32);
        let sender = u64::from(context.0) << 32 | u64::from(source.0 as u32);
        let row = mix(mix(mix(sender) ^ u64::from(tag.0 as u32 / ROW)));
        (row as usize).wrapping_add(tag.0 as usize) & self.buckets.len().wrapping_sub(1)
    }

    #[inline]
    fn find(&self, pattern: &Envelope) -> Place {
        let bucket = self.bucket(pattern);
        let mut place =
            Place { bucket, after: END, head: self.buckets.get(bucket).map_or(END, |&head| head) };
        while let Some(node) = self.nodes.get(place.head as usize).filter(|node| node.pattern != *pattern) {
            (place.after, place.head) = (place.head, node.chain);
        }
        place
    }

    #[inline]
    fn link_to(&mut self, place: Place) -> &mut u32 {
        match self.nodes.get_mut(place.after as usize) {
            Some(node) => &mut node.chain,
            None => &mut self.buckets[place.bucket],
        }
    }

    fn put_before(&mut self, next: u32, slot: u32) {
        let previous = std::mem::replace(&mut self.nodes[next as usize].previous, slot);
        self.nodes[previous as usize].next = slot;
        let node = &mut self.nodes[slot as usize];
        (node.previous, node.next) = (previous, next);
    }

    #[inline]
    fn unlink(&mut self, place: Place, slot: u32) -> u32 {
        let Node { previous, next, chain, .. } = self.nodes[slot as usize];
        if next == slot {
            self.patterns -= 1;
            *self.link_to(place) = chain;
            return slot;
        }
        self.nodes[previous as usize].next = next;
        self.nodes[next as usize].previous = previous;
        if slot == place.head {
            self.nodes[next as usize].chain = chain;
            *self.link_to(place) = next;
        }
        slot
    }

    #[cold]
    fn spread(&mut self, buckets: usize) {
        for mut head in std::mem::replace(&mut self.buckets, vec![END; buckets]) {
            while let Some(&Node { pattern, chain, .. }) = self.nodes.get(head as usize) {
                let bucket = self.bucket(&pattern);
                self.nodes[head as usize].chain = std::mem::replace(&mut self.buckets[bucket], head);
                head = chain;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Context, Rank, Tag};

    fn pattern(source: i32, tag: i32) -> Envelope {
        Envelope { context: Context(2), source: Rank(source), tag: Tag(tag) }
    }

    #[test]
    fn it_agrees_with_a_sorted_list() {
        let (mut random, mut index) = (fastrand::Rng::with_seed(1), Index::default());
        // By slot: the pattern and the place in the order.
        let mut model = [None::<(Envelope, u64)>; 300];
        for step in 0..50_000 {
            let (slot, wanted) =
                (random.usize(..model.len()), pattern(random.i32(-1..3), random.i32(0..20) * 64));
            if model[slot].take().is_some() {
                index.remove(slot as u32);
            } else if random.bool() {
                model[slot] = Some((wanted, step << 20));
                index.push(wanted, slot as u32);
            } else {
                let order = random.u64(..=step) << 20 | step;
                index.insert(wanted, slot as u32, |other| model[other as usize].unwrap().1 > order);
                model[slot] = Some((wanted, order));
            }
            let of_pattern = (0..).zip(&model).filter(|(_, entry)| entry.is_some_and(|it| it.0 == wanted));
            let oldest = of_pattern.min_by_key(|(_, entry)| entry.unwrap().1).map(|(slot, _)| slot);
            assert_eq!(index.head(&wanted), oldest);
            if step % 8 == 0 {
                assert_eq!(index.pop(&wanted), oldest);
                oldest.inspect(|&slot| model[slot as usize] = None);
            }
        }
    }

    #[test]
    fn chains_stay_short_whatever_the_step_between_tags_or_sources() {
        for (sources, tags) in (0..17).flat_map(|power| [(0, 1 << power), (1 << power, 0)]) {
            let mut index = Index::default();
            (0..16_384).for_each(|n| index.push(pattern(n * sources, n * tags), n as u32));
            let chain = |&head: &u32| index.nodes.get(head as usize).map(|node| node.chain);
            let lengths =
                index.buckets.iter().map(|&head| std::iter::successors(Some(head), chain).count() - 1);
            let steps: usize = lengths.map(|len| len * (len + 1) / 2).sum();
            assert!(steps < 3 * 16_384, "{steps} steps with sources {sources} and tags {tags} apart");
        }
    }
}
