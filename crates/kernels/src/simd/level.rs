//! Which instructions the kernels use.

use super::{Real, Vector, dispatch};

/// An instruction set that this CPU has.
#[derive(Clone, Copy, Debug)]
pub enum Level {
    /// One number at a time.
    Scalar,
    /// SSE2, NEON or wasm's simd128.
    Bits128(Baseline),
    /// AVX2 with FMA.
    #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
    Avx2(fearless_simd::Avx2),
    /// The same with dot products of bytes, from Alder Lake on.
    #[cfg(all(target_arch = "x86_64", any(feature = "std", test)))]
    AvxVnni(super::dot::AvxVnni),
    /// NEON with dot products of bytes, from the Cortex-A55 on.
    #[cfg(all(target_arch = "aarch64", any(feature = "std", test)))]
    NeonDot(super::dot::NeonDot),
    /// AVX-512, from Ice Lake and Zen 4 on.
    #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
    Avx512(fearless_simd::Avx512),
    /// AVX-512's lanes and microkernels on 128-bit instructions, to test them on any machine.
    #[cfg(emulated)]
    Emulated(Baseline),
}

#[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
mod target {
    pub type Baseline = fearless_simd::Sse2;
    pub const REGISTERS: usize = 16;
    pub fn baseline(cpu: fearless_simd::Level) -> Option<Baseline> {
        cpu.as_sse2()
    }
}

#[cfg(target_arch = "aarch64")]
mod target {
    pub type Baseline = fearless_simd::Neon;
    pub const REGISTERS: usize = 32;
    pub fn baseline(cpu: fearless_simd::Level) -> Option<Baseline> {
        cpu.as_neon()
    }
}

#[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
mod target {
    pub type Baseline = fearless_simd::WasmSimd128;
    pub const REGISTERS: usize = 16;
    pub fn baseline(cpu: fearless_simd::Level) -> Option<Baseline> {
        cpu.as_wasm_simd128()
    }
}

#[cfg(not(any(
    target_arch = "x86",
    target_arch = "x86_64",
    target_arch = "aarch64",
    all(target_arch = "wasm32", target_feature = "simd128")
)))]
mod target {
    pub type Baseline = fearless_simd::Fallback;
    pub const REGISTERS: usize = 16;
    pub fn baseline(_: fearless_simd::Level) -> Option<Baseline> {
        None
    }
}

pub use target::{Baseline, REGISTERS as BASELINE_REGISTERS};

/// Without `std` the CPU cannot be asked, so this is what the build's target features promise.
#[inline]
fn cpu() -> fearless_simd::Level {
    fearless_simd::Level::try_detect().unwrap_or(fearless_simd::Level::baseline())
}

#[cfg(feature = "testing")]
thread_local! {
    static PRETENDED: core::cell::Cell<Option<Level>> = const { core::cell::Cell::new(None) };
}

impl Level {
    /// Runs `code` as on a CPU that has no more than this level.
    #[cfg(feature = "testing")]
    pub fn pretend<R>(self, code: impl FnOnce() -> R) -> R {
        PRETENDED.set(Some(self));
        (code(), PRETENDED.set(None)).0
    }

    /// The widest level of this CPU.
    #[inline]
    pub fn best() -> Self {
        #[cfg(feature = "testing")]
        if let Some(level) = PRETENDED.get() {
            return level;
        }
        let cpu = cpu();
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        if let Some(level) = cpu.as_avx512().map(Self::Avx512).or(cpu.as_avx2().map(Self::Avx2)) {
            return level.with_dot_products().unwrap_or(level);
        }
        let level = target::baseline(cpu).map_or(Self::Scalar, Self::Bits128);
        level.with_dot_products().unwrap_or(level)
    }

    /// The level that adds only those instructions, if the CPU has them.
    #[inline]
    fn with_dot_products(self) -> Option<Self> {
        match self {
            #[cfg(all(target_arch = "x86_64", any(feature = "std", test)))]
            Self::Avx2(token) => super::dot::AvxVnni::detect(token).map(Self::AvxVnni),
            #[cfg(all(target_arch = "aarch64", any(feature = "std", test)))]
            Self::Bits128(token) => super::dot::NeonDot::detect(token).map(Self::NeonDot),
            _ => None,
        }
    }

    /// The reverse, for the kernels that have no use for them.
    #[inline(always)]
    pub(super) fn without_dot_products(self) -> Self {
        match self {
            #[cfg(all(target_arch = "x86_64", any(feature = "std", test)))]
            Self::AvxVnni(own) => Self::Avx2(super::dot::DotProduct::token(own)),
            #[cfg(all(target_arch = "aarch64", any(feature = "std", test)))]
            Self::NeonDot(own) => Self::Bits128(super::dot::DotProduct::token(own)),
            other => other,
        }
    }

    /// Runs `code`, compiled with this level's instructions, so that the compiler vectorises its plain loops with them.
    /// It must be `#[inline(always)]`.
    #[inline(always)]
    pub fn vectorise<R>(self, code: impl FnOnce() -> R) -> R {
        match self.without_dot_products() {
            #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
            Self::Avx2(token) => fearless_simd::Simd::vectorize(token, code),
            #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
            Self::Avx512(token) => fearless_simd::Simd::vectorize(token, code),
            _ => code(),
        }
    }

    /// The level of this CPU's shortest vectors.
    #[inline]
    pub fn shortest() -> Self {
        target::baseline(fearless_simd::Level::baseline()).map_or(Self::Scalar, Self::Bits128)
    }

    /// This level or, if it has more than so many `lanes`, a narrower one that rounds in the same way.
    #[inline(always)]
    pub fn no_wider_than<E: Real>(self, lanes: usize) -> Self {
        match self {
            #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
            Self::Avx512(token) if lanes < self.lanes::<E>() => {
                fearless_simd::Simd::level(token).as_avx2().map_or(self, Self::Avx2)
            }
            _ => {
                let _ = lanes;
                self
            }
        }
    }

    /// How many numbers of type `E` a vector holds.
    pub fn lanes<E: Real>(self) -> usize {
        fn lanes<V: Vector>(_: V::Token) -> usize {
            V::LANES
        }
        dispatch!(self, E, lanes())
    }

    /// Every level that this CPU can run.
    #[cfg(any(test, feature = "testing"))]
    pub fn all() -> Vec<Self> {
        let mut levels = vec![Self::Scalar];
        levels.extend(target::baseline(cpu()).map(Self::Bits128));
        #[cfg(emulated)]
        levels.extend(target::baseline(cpu()).map(Self::Emulated));
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        {
            levels.extend(cpu().as_avx2().map(Self::Avx2));
            levels.extend(cpu().as_avx512().map(Self::Avx512));
        }
        levels.into_iter().flat_map(|own| [Some(own), own.with_dot_products()]).flatten().collect()
    }
}
