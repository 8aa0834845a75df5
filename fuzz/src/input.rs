//! An input, read as a series of choices. Past its end they are all zero.

pub struct Input<'a>(pub &'a [u8]);

impl<'a> Input<'a> {
    /// The next of `kinds` steps, until the input ends.
    pub fn step(&mut self, kinds: u8) -> Option<u8> {
        (!self.0.is_empty()).then(|| self.byte() % kinds)
    }

    pub fn byte(&mut self) -> u8 {
        self.bytes(1).first().map_or(0, |&byte| byte)
    }

    pub fn flag(&mut self) -> bool {
        self.byte() & 1 != 0
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[usize::from(self.byte()) % choices.len()]
    }

    /// Any number, but mostly a small one or one beside a power of two.
    pub fn number(&mut self) -> u64 {
        match self.byte() {
            small @ ..0xc0 => u64::from(small % 16),
            0xc0..0xd0 => self.byte().into(),
            0xd0..0xf0 => (1u64 << (self.byte() % 64)).wrapping_add_signed(self.pick(&[0, -1, 1])),
            0xf0..0xf8 => !u64::from(self.byte()),
            _ => u64::from_le_bytes(std::array::from_fn(|_| self.byte())),
        }
    }

    /// Up to `len` bytes.
    pub fn bytes(&mut self, len: usize) -> &'a [u8] {
        let (bytes, rest) = self.0.split_at(len.min(self.0.len()));
        self.0 = rest;
        bytes
    }

    /// Up to 255 bytes, after their count.
    pub fn chunk(&mut self) -> &'a [u8] {
        let len = self.byte();
        self.bytes(len.into())
    }
}
