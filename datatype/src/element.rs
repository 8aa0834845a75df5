//! What a datatype's bytes mean: its scalars, in order.

use std::sync::Arc;

/// A floating-point format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Float {
    /// IEEE binary16.
    Half,
    /// IEEE binary32.
    Single,
    /// IEEE binary64.
    Double,
    /// The x87's 80 bits, stored in 16 bytes.
    Extended,
    /// IEEE binary128.
    Quad,
}

impl Float {
    /// C's `long double` on this architecture.
    pub const LONG_DOUBLE: Self = if cfg!(target_arch = "x86_64") { Self::Extended } else { Self::Quad };

    const fn size(self) -> usize {
        match self {
            Self::Half => 2,
            Self::Single => 4,
            Self::Double => 8,
            Self::Extended | Self::Quad => 16,
        }
    }
}

/// A value with no parts that MPI can address. Sizes are in bytes: 1, 2, 4, 8 or 16.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scalar {
    /// An integer.
    Integer {
        /// Its size in memory.
        size: u8,
        /// Whether it has a sign.
        signed: bool,
        /// Its size in the `external32` representation, at most `size`.
        external: u8,
    },
    /// A truth value of this size; zero is false.
    Logical(u8),
    /// A real number.
    Real(Float),
    /// Two real numbers.
    Complex(Float),
}

impl Scalar {
    /// An integer that keeps its size in `external32`.
    pub const fn integer(size: u8, signed: bool) -> Self {
        Self::Integer { size, signed, external: size }
    }

    /// Its size in memory.
    pub const fn size(self) -> usize {
        match self {
            Self::Integer { size, .. } | Self::Logical(size) => size as usize,
            Self::Real(format) => format.size(),
            Self::Complex(format) => 2 * format.size(),
        }
    }

    pub(crate) const fn alignment(self) -> usize {
        if let Self::Complex(format) = self { format.size() } else { self.size() }
    }
}

/// What a predefined datatype holds, and a reduction combines.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    /// One value.
    Scalar(Scalar),
    /// A value and its index, laid out as a C struct.
    Pair(Scalar, Scalar),
}

impl Element {
    /// Whether both are the same in memory, whatever they are in `external32`.
    pub fn is_like(self, other: Self) -> bool {
        let plain = |scalar| match scalar {
            Scalar::Integer { size, signed, .. } => Scalar::integer(size, signed),
            _ => scalar,
        };
        let parts = |element| match element {
            Self::Scalar(value) => (plain(value), None),
            Self::Pair(value, index) => (plain(value), Some(plain(index))),
        };
        parts(self) == parts(other)
    }
}

/// The period of a datatype's sequence of scalars: an item is a whole number of these.
#[derive(Clone, Debug)]
pub(crate) enum Signature {
    Uniform(Element),
    /// The fields of a struct: a period, and the packed bytes for which it repeats.
    Mixed(Arc<Fields>),
}

#[derive(Debug, Default)]
pub(crate) struct Fields {
    list: Vec<(Signature, usize)>,
    bytes: usize,
    scalars: usize,
}

impl Fields {
    /// Adds a field of `bytes` packed bytes.
    #[inline]
    pub fn push(&mut self, field: &Signature, bytes: usize) {
        match self.list.last_mut() {
            _ if bytes == 0 => return,
            Some((last, total)) if last.is(field) => *total += bytes,
            _ => self.list.push((field.clone(), bytes)),
        }
        self.bytes += bytes;
        self.scalars += field.scalars_in_periods(bytes);
    }

    pub fn finish(mut self) -> Signature {
        match self.list.len() {
            0 => Signature::Uniform(Element::Scalar(Scalar::integer(1, false))),
            1 => self.list.remove(0).0,
            _ => Signature::Mixed(Arc::new(self)),
        }
    }
}

impl Signature {
    fn is(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Uniform(a), Self::Uniform(b)) => a == b,
            (Self::Mixed(a), Self::Mixed(b)) => Arc::ptr_eq(a, b),
            _ => false,
        }
    }

    pub fn element(&self) -> Option<Element> {
        if let Self::Uniform(element) = self { Some(*element) } else { None }
    }

    /// The bytes and the scalars of one period.
    pub fn period(&self) -> (usize, usize) {
        match self {
            Self::Uniform(Element::Scalar(scalar)) => (scalar.size(), 1),
            Self::Uniform(Element::Pair(value, index)) => (value.size() + index.size(), 2),
            Self::Mixed(fields) => (fields.bytes, fields.scalars),
        }
    }

    fn scalars_in_periods(&self, bytes: usize) -> usize {
        let (period_bytes, period_scalars) = self.period();
        bytes / period_bytes * period_scalars
    }

    pub fn scalars_in(&self, bytes: usize) -> Option<usize> {
        let (mut scalars, mut rest) = (self.scalars_in_periods(bytes), bytes % self.period().0);
        match self {
            _ if rest == 0 => {}
            Self::Uniform(Element::Pair(value, _)) if rest == value.size() => scalars += 1,
            Self::Uniform(_) => return None,
            Self::Mixed(fields) => {
                for (field, bytes) in &fields.list {
                    let take = rest.min(*bytes);
                    scalars += field.scalars_in(take)?;
                    rest -= take;
                }
            }
        }
        Some(scalars)
    }

    pub fn bytes_of(&self, scalars: usize) -> Option<usize> {
        let (period_bytes, period_scalars) = self.period();
        let (mut bytes, mut rest) =
            ((scalars / period_scalars).checked_mul(period_bytes)?, scalars % period_scalars);
        match self {
            Self::Uniform(Element::Pair(value, _)) if rest == 1 => bytes = bytes.checked_add(value.size())?,
            Self::Mixed(fields) if rest > 0 => {
                for (field, field_bytes) in &fields.list {
                    let take = rest.min(field.scalars_in_periods(*field_bytes));
                    bytes = bytes.checked_add(field.bytes_of(take)?)?;
                    rest -= take;
                }
            }
            _ => {}
        }
        Some(bytes)
    }

    /// Calls `visit` with each scalar of `bytes` packed bytes, which are whole periods.
    pub fn for_each(&self, bytes: usize, visit: &mut impl FnMut(Scalar)) {
        for _ in 0..bytes / self.period().0 {
            match self {
                Self::Uniform(Element::Scalar(scalar)) => visit(*scalar),
                Self::Uniform(Element::Pair(value, index)) => {
                    [*value, *index].into_iter().for_each(&mut *visit)
                }
                Self::Mixed(fields) => {
                    fields.list.iter().for_each(|(field, bytes)| field.for_each(*bytes, visit))
                }
            }
        }
    }

    /// The sum of `weight` over the scalars of `bytes` packed bytes, which are whole periods.
    pub fn sum(&self, bytes: usize, weight: fn(Scalar) -> usize) -> usize {
        let of_period = match self {
            Self::Uniform(Element::Scalar(scalar)) => weight(*scalar),
            Self::Uniform(Element::Pair(value, index)) => weight(*value) + weight(*index),
            Self::Mixed(fields) => fields.list.iter().map(|(field, bytes)| field.sum(*bytes, weight)).sum(),
        };
        bytes / self.period().0 * of_period
    }
}
