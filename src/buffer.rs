//! The memory that messages are sent from and received into.

use std::any::TypeId;
use std::sync::Arc;

use bytemuck::Pod;
use rankwire_runtime::{Buffer, TypeCode};

/// Memory that can be sent: a slice, array or `Vec` of [`Pod`](trait@Pod) elements, a single number, or a
/// [`View`](crate::View).
///
/// Send one struct of your own as `&[value]`.
#[diagnostic::on_unimplemented(
    note = "send a slice, array or `Vec` of `Pod` elements, a number or a view; `send_value` takes other types"
)]
pub trait SendBuffer: sealed::Readable {
    /// The type of its elements.
    type Element: Pod;
}

/// Memory that can be received into: what can be sent and is not shared.
#[diagnostic::on_unimplemented(
    note = "receive into a slice, array or `Vec` of `Pod` elements, a number or a `ViewMut`"
)]
pub trait RecvBuffer: SendBuffer + sealed::Writable {}

/// A buffer that a [`Request`](crate::Request) can own: a `Vec<T>`, or an `Arc<[T]>` to send the
/// same elements many times. The elements stay in place when such a buffer moves or is leaked.
#[diagnostic::on_unimplemented(
    note = "a request owns a `Vec<T>` or an `Arc<[T]>`; to borrow a buffer, start the request in a `scope`"
)]
pub trait OwnedBuffer: SendBuffer + Send + 'static {}

pub(crate) mod sealed {
    use rankwire_runtime::Buffer;

    pub trait Readable {
        /// Memory that is readable and unchanged while `this` is borrowed.
        fn readable(this: &Self) -> Buffer;
    }

    pub trait Writable {
        /// Memory that takes any bytes, and that nothing else touches while `this` is borrowed.
        fn writable(this: &mut Self) -> Buffer;
    }
}

use sealed::{Readable, Writable};

#[inline(always)]
pub(crate) const fn element_size<T: Pod>() -> usize {
    const { assert!(size_of::<T>() != 0, "the elements of a message must have a size") };
    size_of::<T>()
}

/// Implements the traits for types that `$view` shows as a slice.
macro_rules! contiguous {
    ([$($generics:tt)*] $type:ty, $element:ty, $view:expr $(, $view_mut:expr)?) => {
        impl<$($generics)*> SendBuffer for $type {
            type Element = $element;
        }
        impl<$($generics)*> Readable for $type {
            #[inline(always)]
            fn readable(this: &Self) -> Buffer {
                typed::<$element>(Buffer::of(bytemuck::cast_slice::<$element, u8>($view(this))))
            }
        }
        contiguous!(@mutable [$($generics)*] $type, $element $(, $view_mut)?);
    };
    (@mutable [$($generics:tt)*] $type:ty, $element:ty) => {};
    (@mutable [$($generics:tt)*] $type:ty, $element:ty, $view_mut:expr) => {
        impl<$($generics)*> RecvBuffer for $type {}
        impl<$($generics)*> Writable for $type {
            #[inline(always)]
            fn writable(this: &mut Self) -> Buffer {
                typed::<$element>(Buffer::of_mut(bytemuck::cast_slice_mut::<$element, u8>($view_mut(this))))
            }
        }
    };
}

contiguous!([T: Pod] [T], T, AsRef::as_ref, AsMut::as_mut);
contiguous!([T: Pod, const N: usize] [T; N], T, AsRef::as_ref, AsMut::as_mut);
contiguous!([T: Pod] Vec<T>, T, Vec::as_slice, Vec::as_mut_slice);
contiguous!([T: Pod] Box<[T]>, T, AsRef::as_ref, AsMut::as_mut);
contiguous!([T: Pod] Arc<[T]>, T, AsRef::as_ref);
contiguous!([T: Pod] &[T], T, AsRef::as_ref);
contiguous!([T: Pod] &mut [T], T, AsRef::as_ref, AsMut::as_mut);

macro_rules! numbers {
    ($($type:ident $name:literal)*) => {
        $(contiguous!([] $type, $type, std::slice::from_ref, std::slice::from_mut);)*

        /// Marks a buffer of numbers with their type, which a receive checks. Bytes and structs match anything.
        #[inline(always)]
        pub(crate) fn typed<T: Pod>(mut buffer: Buffer) -> Buffer {
            $(if TypeId::of::<T>() == TypeId::of::<$type>() {
                buffer.code = const { TypeCode::named($name) };
            })*
            buffer
        }
    };
}

numbers! {
    u8 "bytes" u16 "u16" u32 "u32" u64 "u64" u128 "u128" usize "u64"
    i8 "i8" i16 "i16" i32 "i32" i64 "i64" i128 "i128" isize "i64" f32 "f32" f64 "f64"
}

impl<T: Pod + Send> OwnedBuffer for Vec<T> {}
impl<T: Pod + Send + Sync> OwnedBuffer for Arc<[T]> {}
