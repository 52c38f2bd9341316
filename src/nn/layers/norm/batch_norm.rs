//! Batch and instance normalisation, which may keep running averages.

use crate::nn::layers::options::presence::raw_of;
use crate::nn::module::mode::LayerMode;
use crate::nn::module::settings::settings;
use crate::nn::{Buffer, Forward, Module, Param, Presence, With, Without};
use crate::ops::norm::batch_norm::Statistics;
use crate::ops::norm::layer_norm::LayerNormOp;
use crate::shape::{ChannelsOf, Dim, InstanceNormInput, NormInput, StaticDim};
use crate::tensor::{RawTensor, trace};
use crate::{Const, Correction, DynTensor, Float, Result, Tensor, no_grad};

/// [`BatchNorm`] of `[batch, C, length]` or `[batch, C]`.
pub type BatchNorm1d<const C: usize, E = f32> = BatchNorm<C, 1, E>;
/// [`BatchNorm`] of `[batch, C, height, width]`.
pub type BatchNorm2d<const C: usize, E = f32> = BatchNorm<C, 2, E>;
/// [`BatchNorm`] of `[batch, C, depth, height, width]`.
pub type BatchNorm3d<const C: usize, E = f32> = BatchNorm<C, 3, E>;

/// [`InstanceNorm`] of `[batch, C, length]`.
pub type InstanceNorm1d<const C: usize, E = f32> = InstanceNorm<C, 1, E>;
/// [`InstanceNorm`] of `[batch, C, height, width]`.
pub type InstanceNorm2d<const C: usize, E = f32> = InstanceNorm<C, 2, E>;
/// [`InstanceNorm`] of `[batch, C, depth, height, width]`.
pub type InstanceNorm3d<const C: usize, E = f32> = InstanceNorm<C, 3, E>;

macro_rules! norms {
    ($($(#[$doc:meta])* $name:ident<[$($channels:tt)*] $dim:ty, $count:ident, $default:ident>: $op:literal;)*) => {$(
        $(#[$doc])*
        #[derive(Module, Clone, Debug)]
        pub struct $name<$($channels)*, const $count: usize, E: Float = f32, A: Presence = $default, R: Presence = $default> {
            /// What each normalised channel is multiplied by.
            #[module(init = A::make(|| Param::new(Tensor::ones())))]
            pub weight: A::Of<Param<($dim,), E>>,
            /// What is then added to it.
            #[module(init = A::make(|| Param::new(Tensor::zeros())))]
            pub bias: A::Of<Param<($dim,), E>>,
            /// The running average of each channel's mean.
            #[module(init = R::make(|| Buffer::new(Tensor::zeros())))]
            pub running_mean: R::Of<Buffer<($dim,), E>>,
            /// The running average of each channel's unbiased variance.
            #[module(init = R::make(|| Buffer::new(Tensor::ones())))]
            pub running_var: R::Of<Buffer<($dim,), E>>,
            /// How many batches it has trained on. As in PyTorch, only batch norm counts them.
            #[module(init = R::make(|| Buffer::new(Tensor::zeros())))]
            pub num_batches_tracked: R::Of<Buffer<(), i64>>,
            #[module(skip, init = 1e-5)]
            eps: f64,
            /// `None` gives each batch the same share.
            #[module(skip, init = Some(0.1))]
            momentum: Option<f64>,
            mode: LayerMode,
        }

        impl<$($channels)*, const $count: usize, E: Float, A: Presence, R: Presence> $name<C, $count, E, A, R> {
            settings! {
                /// Sets what is added to the variance before its root is taken. The default is 1e-5.
                with_eps(eps: f64): non_negative;
                /// Sets the share of each new batch in the running averages. The default is 0.1.
                with_momentum(momentum: f64): fraction;
            }

            fn affine(&self) -> Option<[RawTensor; 2]> {
                Some([raw_of::<A, _, _>(&self.weight)?.clone(), raw_of::<A, _, _>(&self.bias)?.clone()])
            }

            fn affine_or_identity(&self) -> [RawTensor; 2] {
                self.affine().unwrap_or_else(|| [Tensor::<($dim,), E>::ones(), Tensor::zeros()].map(Tensor::into_raw))
            }

            fn averages(&self) -> Option<[&Buffer<($dim,), E>; 2]> {
                Some([R::get(&self.running_mean)?, R::get(&self.running_var)?])
            }

            /// `x` normalised by the running averages, if it is to be.
            fn by_averages(&self, x: &RawTensor) -> Option<Result<RawTensor>> {
                let averages = self.averages().filter(|[mean, _]| mean.is_frozen() || !self.mode.is_training() || !x.is_in_training_plan() && trace::forbid($op, trace::TRAINS, Some(x)))?;
                Some(x.clone().batch_norm(self.affine_or_identity(), averages.map(|average| average.get().into_raw()), self.eps))
            }

            /// One NaN or infinity would stay in the averages for good, so such a batch is passed over. A plan skips its step.
            fn learn(&self, batch: [RawTensor; 2], share: Tensor<(), E>) -> Result<()> {
                if !batch[0].is_traced() && (!batch[0].array.is_finite()? || !batch[1].array.is_finite()?) {
                    return Ok(());
                }
                for (average, batch) in self.averages().into_iter().flatten().zip(batch) {
                    let (batch, rest) = (Tensor::<($dim,), E>::from_raw(batch), share.raw().clone().subtract_from(1.0)?);
                    let share = Tensor::<($dim,), E>::from_raw(share.raw().clone().broadcast(batch.sizes())?);
                    let rest = Tensor::<($dim,), E>::from_raw(rest.broadcast(batch.sizes())?);
                    average.update(|average| average * rest + batch * share);
                }
Ok(())
            }
        }
    )*};
}

norms! {
    /// Normalises each of the `C` channels, axis 1, over the batch and the `AXES` spatial axes.
    ///
    /// In training mode it uses the batch's mean and variance, and keeps running averages of them. In
    /// eval mode, or if they are [frozen](crate::nn::ModuleExt::freeze), it uses those averages. See also [`NoAffine`](crate::nn::NoAffine) and
    /// [`NoRunningStats`](crate::nn::NoRunningStats).
    ///
    /// # Panics
    /// `forward` panics in training mode if there is only one value per channel.
    BatchNorm<[const C: usize] Const<C>, AXES, With>: "batch_norm";

    /// [`BatchNorm`] with a dim for its channels, which can be a formula or have a name. [`layer!`](crate::layer) writes one.
    BatchNormOf<[C: StaticDim] C, AXES, With>: "batch_norm";

    /// Normalises each of the `C` channels of each sample over its `AXES` spatial axes. The batch may be left out.
    ///
    /// It has no parameters and no averages but with [`WithAffine`](crate::nn::WithAffine) and
    /// [`WithRunningStats`](crate::nn::WithRunningStats).
    ///
    /// # Panics
    /// `forward` panics if it would normalise a single value.
    InstanceNorm<[const C: usize] Const<C>, AXES, Without>: "instance_norm";
}

macro_rules! batch_norms {
    ($($name:ident [$($channels:tt)*] $dim:ty, $input:ident;)*) => {$(
        impl<$($channels)*, const AXES: usize, E: Float, A: Presence, R: Presence>
            $name<C, AXES, E, A, R>
        {
            /// Sets whether all batches count the same in the running averages, as with PyTorch's `momentum=None`.
            #[must_use]
            pub fn with_cumulative_average(self, cumulative: bool) -> Self {
                Self { momentum: (!cumulative).then(|| self.momentum.unwrap_or(0.1)), ..self }
            }

            fn apply(&self, x: RawTensor) -> Result<RawTensor> {
                if let Some(normalised) = self.by_averages(&x) {
                    return normalised;
                }
                if x.is_traced() && !x.is_in_training_plan() {
                    // Each channel as a row, whose statistics a plan can follow.
                    let channels = <$dim>::default().size();
                    x.check_channels("batch_norm", channels)?;
                    let rows = x.transpose(0, 1)?.unsqueeze(0)?;
                    let op = LayerNormOp { name: "batch_norm", centred: true, eps: self.eps };
                    return rows.group_norm(op, channels, self.affine())?.squeeze(0)?.transpose(0, 1);
                }
                let (out, Statistics { mean, variance, count }) =
                    x.batch_norm_training(self.affine_or_identity(), self.eps)?;
                if let Some(batches) = R::get::<Buffer<(), i64>>(&self.num_batches_tracked) {
                    batches.update(|batches| batches + 1);
                    if count > 0 {
                        let share = self.momentum.map_or_else(|| batches.get().cast::<E>().recip(), |own| Tensor::scalar(E::from_f64(own)));
                        self.learn([mean, variance.scale(count as f64 / (count - 1) as f64)?], share)?;
                    }
                }
                Ok(out)
            }
        }

        impl<S: $input<C, AXES>, $($channels)*, const AXES: usize, E: Float, A: Presence, R: Presence>
            Forward<Tensor<S, E>> for $name<C, AXES, E, A, R>
        {
            type Output = Tensor<S, E>;

            #[track_caller]
            fn forward(&self, x: Tensor<S, E>) -> Self::Output {
                let () = S::CHECK;
                Tensor::from_op(self.apply(x.into_raw()))
            }
        }
    )*};
}

batch_norms! {
    BatchNorm [const C: usize] Const<C>, NormInput;
    BatchNormOf [C: StaticDim] C, ChannelsOf;
}

impl<const C: usize, const AXES: usize, E: Float, A: Presence, R: Presence>
    InstanceNorm<C, AXES, E, A, R>
{
    fn apply(&self, x: RawTensor) -> Result<RawTensor> {
        const OP: &str = "instance_norm";
        if x.rank() == AXES + 1 {
            return self.apply(x.unsqueeze(0)?)?.squeeze(0);
        }
        x.check_channels(OP, C)?;
        if let Some(normalised) = self.by_averages(&x) {
            return normalised;
        }
        if x.sizes().around(1)[2] == 1 {
            return x.refuse(OP, "each channel of a sample needs more than one value");
        }
        if let Some(share) = self.momentum.filter(|_| R::IS_PRESENT && x.array.len() > 0) {
            let rows = no_grad(|| DynTensor::<E>::from_raw(x.clone()).flatten_from(2))?.detach();
            let [mean, variance] = [rows.mean_axis(2)?, rows.var_axis(2, Correction::SAMPLE)?];
            self.learn(
                [mean.mean_axis(0)?.raw, variance.mean_axis(0)?.raw],
                Tensor::scalar(E::from_f64(share)),
            )?;
        }
        x.group_norm(LayerNormOp { name: OP, centred: true, eps: self.eps }, C, self.affine())
    }
}

impl<
    S: InstanceNormInput<C, AXES>,
    const C: usize,
    const AXES: usize,
    E: Float,
    A: Presence,
    R: Presence,
> Forward<Tensor<S, E>> for InstanceNorm<C, AXES, E, A, R>
{
    type Output = Tensor<S, E>;

    #[track_caller]
    fn forward(&self, x: Tensor<S, E>) -> Self::Output {
        let () = S::CHECK;
        Tensor::from_op(self.apply(x.into_raw()))
    }
}
