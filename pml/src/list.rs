//! Doubly linked lists of table slots, for removal in constant time.

pub(crate) const END: u32 = u32::MAX;

/// How far a queue is searched in order before it is indexed.
pub(crate) const SCAN: usize = 8;

/// The neighbours of each slot. A slot is in at most one of the lists that share these.
#[derive(Default)]
pub(crate) struct Links(Vec<Link>);

#[derive(Clone, Copy, Default)]
struct Link {
    previous: u32,
    next: u32,
}

#[derive(Clone, Copy)]
pub(crate) struct List {
    head: u32,
    tail: u32,
}

impl Default for List {
    fn default() -> Self {
        Self { head: END, tail: END }
    }
}

impl List {
    #[inline]
    pub fn head(&self) -> Option<u32> {
        (self.head != END).then_some(self.head)
    }

    pub fn iter<'a>(&self, links: &'a Links) -> impl Iterator<Item = u32> + use<'a> {
        std::iter::successors(self.head(), |&slot| {
            Some(links.0[slot as usize].next).filter(|&next| next != END)
        })
    }

    #[inline]
    pub fn push(&mut self, links: &mut Links, slot: u32) {
        self.link(links, slot, self.tail, END);
    }

    /// Inserts `slot` before the first one that is `later`.
    pub fn insert(&mut self, links: &mut Links, slot: u32, later: impl Fn(u32) -> bool) {
        let next = self.iter(links).find(|&other| later(other));
        match next {
            Some(next) => self.link(links, slot, links.0[next as usize].previous, next),
            None => self.push(links, slot),
        }
    }

    #[inline]
    fn link(&mut self, links: &mut Links, slot: u32, previous: u32, next: u32) {
        *slot_in(&mut links.0, slot) = Link { previous, next };
        *self.after(links, previous) = slot;
        *self.before(links, next) = slot;
    }

    #[inline]
    pub fn remove(&mut self, links: &mut Links, slot: u32) {
        let Link { previous, next } = links.0[slot as usize];
        *self.after(links, previous) = next;
        *self.before(links, next) = previous;
    }

    #[inline]
    fn after<'a>(&'a mut self, links: &'a mut Links, slot: u32) -> &'a mut u32 {
        links.0.get_mut(slot as usize).map_or(&mut self.head, |link| &mut link.next)
    }

    #[inline]
    fn before<'a>(&'a mut self, links: &'a mut Links, slot: u32) -> &'a mut u32 {
        links.0.get_mut(slot as usize).map_or(&mut self.tail, |link| &mut link.previous)
    }
}

/// Sees that a table of requests or messages takes some more, unless memory has ended.
#[inline]
pub fn make_room_in<T>(table: &mut Vec<T>) -> bool {
    /// The slots that are kept for blocking calls and for what peers send.
    const SPARE: usize = 64;
    // The queues that name its entries grow unasked, and take less than the table, so as much again must be free.
    table.len() + SPARE <= table.capacity()
        || std::hint::black_box(&mut Vec::<T>::new()).try_reserve(2 * table.len()).is_ok()
            && table.try_reserve(SPARE).is_ok()
}

/// The entry for `slot` in a table that grows to hold it.
#[inline]
pub fn slot_in<T: Default>(table: &mut Vec<T>, slot: u32) -> &mut T {
    #[cold]
    fn grow<T: Default>(table: &mut Vec<T>, slot: u32) {
        table.resize_with(slot as usize + 1, T::default);
    }
    if slot as usize >= table.len() {
        grow(table, slot);
    }
    &mut table[slot as usize]
}
