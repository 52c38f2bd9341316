//! The short-time Fourier transform and its inverse, from frames and transforms.

use super::frames::{Frames, OverlapAdd};
use crate::runtime::Transform;
use crate::tensor::RawTensor;
use crate::{Complex, DynTensor, Float, PadMode, Result};

/// The least sum of squared weights that a sample is recovered from, as in PyTorch.
const FAINTEST: f64 = 1e-11;

impl RawTensor {
    /// The spectra of the frames, `[.., frames, bins]`, after this padding.
    pub(crate) fn spectra(
        self,
        window: Self,
        hop: usize,
        (margins, mode): ([usize; 2], PadMode),
    ) -> Result<Self> {
        let [len] = *window.sizes() else {
            return self.refuse_with(&window, "stft", "the window must have one axis");
        };
        let padded = self.pad(&[margins.map(|own| own as isize).into()], mode)?;
        let frames = Self::apply(Frames { len, hop }, [padded])?.cast(window.dtype())?;
        window.broadcast(&frames.sizes()).and_then(|window| frames.mul(window))?.fourier(
            Transform::Real,
            -1,
            None,
        )
    }

    /// The `len` samples from `start` on, of the signal that has these `[.., frames, bins]`.
    pub(crate) fn synthesis(
        self,
        window: Self,
        hop: usize,
        start: usize,
        len: usize,
    ) -> Result<Self> {
        let ([size], &[.., count, _]) = (
            *window.sizes().first_chunk().filter(|_| window.rank() == 1).unwrap_or(&[0]),
            &*self.sizes(),
        ) else {
            return self.refuse("istft", "it needs an axis of bins and one of frames");
        };
        let (frames, weights) = (
            self.clone().fourier(Transform::InverseReal, -1, Some(size))?,
            window.clone().mul(window.clone())?,
        );
        let frames = window.broadcast(&frames.sizes()).and_then(|window| frames.mul(window))?;
        let samples = Self::apply(OverlapAdd { hop }, [frames, weights.clone()])?;
        let made = samples.sizes()[samples.rank() - 1].saturating_sub(start);
        if len > made {
            return self.refuse("istft", format!("the frames have {made} samples, and not {len}"));
        }
        // Of a window that is learnt in a plan, only the example can be checked.
        let totals = Self::apply(
            OverlapAdd { hop },
            [Self::from(weights.array).broadcast(&[count, size])?],
        )?;
        if !totals.narrow("istft", 0, start, len)?.array.lies_within(FAINTEST..=f64::INFINITY)? {
            return self.refuse("istft", "some samples are lost, as the windows that cover them are all 0 there; use a shorter hop, or fewer samples");
        }
        samples.narrow("istft", -1, start, len)
    }
}

impl<E: Float> DynTensor<E> {
    /// The short-time Fourier transform of `[.., samples]`, as `[.., bins, frames]`. The layer is [`Stft`](crate::signal::Stft).
    ///
    /// Each frame is as long as the `window`, and `hop` after the one before. With a mode to `center` them, the signal is padded by
    /// half a frame at each end. PyTorch's default is `Some(PadMode::Reflect)`.
    ///
    /// # Errors
    /// If the window does not have one axis, `hop` is 0, or the signal is too short.
    pub fn stft(
        &self,
        window: &Self,
        hop: usize,
        center: Option<PadMode>,
    ) -> Result<DynTensor<Complex<E>>> {
        let padding = center.map_or(([0; 2], PadMode::ZEROS), |mode| ([window.len() / 2; 2], mode));
        self.composing("stft", &[window.sizes()], || {
            self.through(|x| x.spectra(window.raw.clone(), hop, padding)?.transpose(-1, -2))
        })
    }
}

impl<E: Float> DynTensor<Complex<E>> {
    /// The first `len` samples of the signal whose [`stft`](DynTensor::stft) is nearest to this.
    ///
    /// # Errors
    /// If the bins do not fit the window, the frames have fewer samples, or the windows are all 0 at one of them.
    pub fn istft(
        &self,
        window: &DynTensor<E>,
        hop: usize,
        center: bool,
        len: usize,
    ) -> Result<DynTensor<E>> {
        let start = if center { window.len() / 2 } else { 0 };
        self.composing("istft", &[window.sizes()], || {
            self.through(|x| x.transpose(-1, -2)?.synthesis(window.raw.clone(), hop, start, len))
        })
    }
}
