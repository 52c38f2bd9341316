//! Lets `benches/compare --avx2` time a CPU with AVX-512 as if it had only AVX2.

use shapewise_kernels::simd::Level;

/// Runs `code` at the level that the environment asks for. A plan keeps the level that it was compiled at.
pub fn chosen<R>(code: impl FnOnce() -> R) -> R {
    if std::env::var_os("SHAPEWISE_AVX2").is_none() {
        return code();
    }
    let avx2 = Level::all().into_iter().find(|own| own.lanes::<f32>() == 8);
    avx2.expect("this CPU has no AVX2").pretend(code)
}
