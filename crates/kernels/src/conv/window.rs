//! A window as a run-time value.

/// One axis of a convolution's or pool's window, for the ops of `DynTensor`.
///
/// ```
/// # mod shapewise { pub use shapewise_kernels::conv::window as shape; }
/// use shapewise::shape::WindowSizes;
///
/// let window = WindowSizes::new(3).with_stride(2).with_padding(1);
/// assert_eq!(window.output_size(28), Some(14));
/// assert_eq!(window.with_ceil_mode(true).output_size(28), Some(15));
/// assert_eq!(window.with_output_padding(1).transposed_size(14), Some(28));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct WindowSizes {
    #[doc(hidden)]
    pub kernel: usize,
    #[doc(hidden)]
    pub stride: usize,
    /// Before and after the axis. `None` is "same", which depends on the input's size.
    #[doc(hidden)]
    pub padding: Option<[usize; 2]>,
    #[doc(hidden)]
    pub dilation: usize,
    #[doc(hidden)]
    pub ceil_mode: bool,
    #[doc(hidden)]
    pub output_padding: usize,
}

impl WindowSizes {
    /// A window that reads `kernel` inputs, with stride 1, no padding and dilation 1.
    pub const fn new(kernel: usize) -> Self {
        let padding = Some([0; 2]);
        Self { kernel, stride: 1, padding, dilation: 1, ceil_mode: false, output_padding: 0 }
    }

    /// Sets how far it moves for each output.
    #[must_use]
    pub const fn with_stride(self, stride: usize) -> Self {
        Self { stride, ..self }
    }

    /// Sets how much is added at each end of the axis.
    #[must_use]
    pub const fn with_padding(self, padding: usize) -> Self {
        self.with_uneven_padding(padding, padding)
    }

    /// Sets how much is added at the start of the axis, and how much at its end.
    #[must_use]
    pub const fn with_uneven_padding(self, before: usize, after: usize) -> Self {
        Self { padding: Some([before, after]), ..self }
    }

    /// Pads as a [`SameWindow`](crate::shape::SameWindow) does.
    #[must_use]
    pub const fn with_same_padding(self) -> Self {
        Self { padding: None, ..self }
    }

    /// Sets the distance between the inputs that it reads.
    #[must_use]
    pub const fn with_dilation(self, dilation: usize) -> Self {
        Self { dilation, ..self }
    }

    /// For pools: whether the last window may hang over the end, as in a
    /// [`CeilWindow`](crate::shape::CeilWindow).
    #[must_use]
    pub const fn with_ceil_mode(self, ceil_mode: bool) -> Self {
        Self { ceil_mode, ..self }
    }

    /// For transposed convolutions: how much is added at the end of the output. It must be less
    /// than the stride or the dilation.
    #[must_use]
    pub const fn with_output_padding(self, output_padding: usize) -> Self {
        Self { output_padding, ..self }
    }

    /// The distance from its first input to its last, or `None` if it is no window.
    fn reach(self) -> Option<usize> {
        let reach = self.kernel.checked_sub(1)?.checked_mul(self.dilation)?;
        (self.stride > 0 && self.dilation > 0).then_some(reach)
    }

    /// The padding before and after an axis of size `input`.
    #[doc(hidden)]
    pub fn padding_for(self, input: usize) -> Option<[usize; 2]> {
        let reach = self.reach()?;
        Some(self.padding.unwrap_or_else(|| {
            let total = reach.saturating_sub(input.saturating_sub(1) % self.stride);
            [total / 2, total - total / 2]
        }))
    }

    /// How many positions the window takes on an axis of size `input`.
    ///
    /// `None` if it does not fit even once, or its kernel, stride or dilation is 0.
    pub fn output_size(self, input: usize) -> Option<usize> {
        let (reach, [before, mut after]) = (self.reach()?, self.padding_for(input)?);
        if self.ceil_mode {
            // With more than `reach`, a window would start past the input.
            after = after.max(after.saturating_add(self.stride - 1).min(reach));
        }
        let padded = input.checked_add(before)?.checked_add(after)?;
        Some(padded.checked_sub(reach)?.checked_sub(1)? / self.stride + 1)
    }

    /// The size that a transposed convolution makes of an axis of size `input`.
    ///
    /// `None` if the padding leaves nothing or is "same", or the kernel, stride or dilation is 0.
    pub fn transposed_size(self, input: usize) -> Option<usize> {
        let (reach, [before, after]) = (self.reach()?, self.padding?);
        let last = input.checked_sub(1)?.checked_mul(self.stride)?.checked_add(reach)?;
        let last = last.checked_add(self.output_padding)?.checked_add(1)? - 1;
        Some(last.checked_sub(before)?.checked_sub(after)? + 1)
    }
}
