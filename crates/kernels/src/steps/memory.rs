//! The arena, and weights in flash.

use core::ops::Range;

use bytemuck::{CheckedBitPattern, NoUninit, Pod};

/// An element type that a plan can take or return: any but `f16` and `bf16`.
#[diagnostic::on_unimplemented(
    message = "a plan cannot take or return tensors of `{Self}`",
    note = "use f32, f64, i64, i32, i16, i8, u8, bool or a complex type, and cast inside the model"
)]
pub trait PlanElement: sealed::Plain {}

mod sealed {
    pub trait Plain: super::NoUninit + super::CheckedBitPattern + Sync {}
}

macro_rules! elements {
    ($($type:ty),*) => {$(
        impl sealed::Plain for $type {}
        impl PlanElement for $type {}
    )*};
}
elements!(f32, f64, i64, i32, i16, i8, u8, bool, crate::Complex<f32>, crate::Complex<f64>);

/// The type in which a step sees elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ElementType {
    /// Its name in emitted code.
    pub name: &'static str,
    pub size: usize,
    /// The size of the numbers that it is made of, each of which has a byte order.
    pub word: usize,
}

/// A type that steps read and write, of which all bit patterns are valid. Truth values are `u8`.
pub trait Plain: Pod + Send + Sync {
    const TYPE: ElementType;
}

macro_rules! plain {
    ($($type:ty, $name:expr, $words:literal;)*) => {$(
        impl Plain for $type {
            const TYPE: ElementType = ElementType { name: $name, size: size_of::<Self>(), word: size_of::<Self>() / $words };
        }
    )*};
    ($($type:ty)*) => { plain!($($type, stringify!($type), 1;)*); };
}
plain!(f32 f64 i64 i32 i16 i8 u64 u32 u16 u8);
plain! {
    crate::Complex<f32>, "::shapewise::Complex<f32>", 2;
    crate::Complex<f64>, "::shapewise::Complex<f64>", 2;
    super::F16, "rt::F16", 1;
    super::Bf16, "rt::Bf16", 1;
    super::Nibbles, "rt::Nibbles", 1;
}

/// # Panics
/// If the bytes are not aligned. None need not be.
#[inline(always)]
pub fn slice_of<T: Plain>(bytes: &[u8]) -> &[T] {
    if bytes.is_empty() { &[] } else { bytemuck::cast_slice(bytes) }
}

#[inline(always)]
pub fn slice_of_mut<T: Plain>(bytes: &mut [u8]) -> &mut [T] {
    if bytes.is_empty() { &mut [] } else { bytemuck::cast_slice_mut(bytes) }
}

#[inline(always)]
pub fn bytes_of<T: PlanElement>(values: &[T]) -> &[u8] {
    bytemuck::cast_slice(values)
}

/// # Panics
/// If the bytes are not aligned, or are not valid values.
#[inline(always)]
pub fn values_of<T: PlanElement>(bytes: &[u8]) -> &[T] {
    // An empty slice need not be aligned.
    if bytes.is_empty() { &[] } else { bytemuck::checked::cast_slice(bytes) }
}

/// `bytes` as elements that an input is written to. Truth values are cleared first, as not every byte is one.
#[inline(always)]
pub fn values_of_mut<T: PlanElement + 'static>(bytes: &mut [u8]) -> &mut [T] {
    if core::any::TypeId::of::<T>() == core::any::TypeId::of::<bool>() {
        bytes.fill(0);
    }
    if bytes.is_empty() { &mut [] } else { bytemuck::checked::cast_slice_mut(bytes) }
}

/// Bytes that start on a cache line, or on a word where there are no vectors to load.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
#[cfg_attr(target_os = "none", repr(align(8)))]
#[cfg_attr(not(target_os = "none"), repr(align(64)))]
pub struct Aligned<const N: usize>(pub [u8; N]);

/// The memory that an emitted model works in. It carries nothing from one run to the next, so several models can share one.
///
/// ```
/// # mod first { pub const ARENA_BYTES: usize = 640; pub fn run(_: &mut shapewise_kernels::steps::Arena<640>) {} }
/// # mod second { pub const ARENA_BYTES: usize = 128; pub fn run(_: &mut shapewise_kernels::steps::Arena<128>) {} }
/// # use shapewise_kernels::steps::{Arena, room_for};
/// let mut shared = Arena::<{ room_for(&[first::ARENA_BYTES, second::ARENA_BYTES]) }>::new();
/// first::run(shared.lend());
/// second::run(shared.lend());
/// ```
#[derive(Debug)]
#[repr(transparent)]
pub struct Arena<const BYTES: usize>(#[doc(hidden)] pub Aligned<BYTES>);

impl<const BYTES: usize> Arena<BYTES> {
    /// An arena of zeros, which can be a `static` that takes no flash.
    #[must_use]
    pub const fn new() -> Self {
        Self(Aligned([0; BYTES]))
    }
}

impl<const BYTES: usize> Default for Arena<BYTES> {
    fn default() -> Self {
        Self::new()
    }
}

/// The size of an [`Arena`] that can serve models which need each of these `bytes`.
pub const fn room_for(mut bytes: &[usize]) -> usize {
    let mut most = 0;
    while let [first, rest @ ..] = bytes {
        (most, bytes) = (if *first > most { *first } else { most }, rest);
    }
    most.next_multiple_of(align_of::<Arena<0>>())
}

/// Constants, which are read where the linker put them.
#[derive(Debug)]
pub struct Weights<const N: usize>(Aligned<N>);

impl<const N: usize> Weights<N> {
    pub const fn new(bytes: &[u8; N]) -> Self {
        Self(Aligned(*bytes))
    }

    #[inline(always)]
    pub fn get<T: Plain>(&self, bytes: Range<usize>) -> &[T] {
        slice_of(&self.0.0[bytes])
    }
}

/// Parts of `arena` that do not overlap.
#[inline(always)]
pub fn apart<const N: usize>(arena: &mut [u8], ranges: [Range<usize>; N]) -> [&mut [u8]; N] {
    match arena.get_disjoint_mut(ranges) {
        Ok(parts) => parts,
        Err(_) => panic!("each input has its own part of the arena"),
    }
}

/// The arena, apart from the output of the step that runs.
#[derive(Clone, Copy, Debug)]
pub struct Rest<'a> {
    before: &'a [u8],
    after: &'a [u8],
    /// Where `after` starts in the arena.
    resumes: usize,
}

/// Lends the bytes `out` for writing, and all others for reading.
#[inline(always)]
pub fn split<T: Plain>(arena: &mut [u8], out: Range<usize>) -> (&mut [T], Rest<'_>) {
    let (front, after) = arena.split_at_mut(out.end);
    let (before, own) = front.split_at_mut(out.start);
    (slice_of_mut(own), Rest { before, after, resumes: out.end })
}

impl<'a> Rest<'a> {
    /// A memory that the step does not write.
    #[inline(always)]
    pub fn all(bytes: &'a [u8]) -> Self {
        Self { before: &[], after: bytes, resumes: 0 }
    }

    /// # Panics
    /// If the bytes overlap the output.
    #[inline(always)]
    pub fn get<T: Plain>(self, bytes: Range<usize>) -> &'a [T] {
        slice_of(match bytes.start.checked_sub(self.resumes) {
            _ if bytes.is_empty() => &[],
            Some(start) => &self.after[start..][..bytes.len()],
            None => &self.before[bytes],
        })
    }
}
