//! Moving elements among channels, and between channels and pixels.

use crate::graph::Op;
use crate::shape::{ChannelShuffleInput, PixelShuffleInput, PixelUnshuffleInput, Shape};
use crate::tensor::{Array, Axes, Backward, Call, Function, Layout, RawTensor, Traced};
use crate::{DynTensor, Element, Result, Tensor};

/// One side of a shuffle: a batch of images, with some of its axes split.
#[derive(Clone, Copy, Debug)]
struct Side {
    sizes: Axes,
    /// Which of the shuffle's parts its axes split into. The batch is the first.
    parts: Axes,
    /// How many of those make up the channels.
    channel_parts: usize,
}

/// Splits axes into parts, and joins them in another order. Channels last stays channels last.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shuffle {
    name: &'static str,
    part_sizes: Axes,
    from: Side,
    to: Side,
}

impl Shuffle {
    pub fn output_sizes(&self) -> Result<Axes> {
        Layout::row_major(self.part_sizes).map(|_| self.to.sizes)
    }

    /// The output as a view of the input's parts, and the order in which to copy them.
    pub fn source(&self, input: &Layout) -> Result<(Layout, Axes)> {
        let split = input.reshaped(self.part_sizes.pick(&self.from.parts))?;
        let place = |part| self.from.parts.iter().position(|own| own == part);
        let moved: Axes = self.to.parts.iter().filter_map(place).collect();
        let mut order = Axes::in_order(moved.len());
        if input.suits_channels_last() {
            order[1..].rotate_left(self.to.channel_parts);
        }
        Ok((split.expect("splitting axes needs no copy").permuted(&moved), order))
    }

    /// The output, given the copy of its parts.
    pub fn joined(&self, copy: &Layout) -> Result<Layout> {
        Ok(copy.reshaped(self.to.sizes)?.expect("the parts of an axis were copied together"))
    }

    fn reversed(self, name: &'static str) -> Self {
        Self { name, from: self.to, to: self.from, ..self }
    }

    /// Shuffles `channels × factor²` into `channels`, on images that are `height × width` before.
    fn pixels([batch, channels, height, width]: [usize; 4], factor: usize) -> Self {
        let times = |size: usize| size.saturating_mul(factor);
        let side = |sizes: [usize; 4], parts: [usize; 6], channel_parts| Side {
            sizes: sizes.into_iter().collect(),
            parts: parts.into_iter().collect(),
            channel_parts,
        };
        Self {
            name: "pixel_shuffle",
            part_sizes: [batch, channels, factor, factor, height, width].into_iter().collect(),
            from: side([batch, times(times(channels)), height, width], [0, 1, 2, 3, 4, 5], 3),
            to: side([batch, channels, times(height), times(width)], [0, 1, 4, 2, 5, 3], 1),
        }
    }
}

impl Function for Shuffle {
    fn name(&self) -> &'static str {
        self.name
    }

    fn traced(&self, _: Axes) -> Traced {
        let factor = self.part_sizes[2];
        Traced::Op(match self.from.channel_parts {
            3 => Op::PixelShuffle { factor },
            1 => Op::PixelUnshuffle { factor },
            _ => Op::ChannelShuffle { groups: self.part_sizes[self.from.parts[1]].max(1) },
        })
    }

    fn forward(&self, Call { inputs, .. }: Call<'_>) -> Result<Array> {
        let (parts, order) = self.source(&inputs[0].layout)?;
        let copy = inputs[0].view(parts).copied(&order)?;
        Ok(copy.view(self.joined(&copy.layout)?))
    }

    fn backward(&self, g: RawTensor, pass: &mut Backward<'_>) -> Result<()> {
        pass.give(0, |_| RawTensor::apply(self.reversed(self.name), [g]))
    }
}

impl RawTensor {
    /// The tensor's sizes as one batch of 2d images.
    fn image_sizes(&self, op: &'static str, factor: usize) -> Result<[usize; 4]> {
        match *self.sizes() {
            _ if factor == 0 => self.refuse(op, "a factor of 0 is not allowed"),
            [ref leading @ .., channels, height, width] => {
                Ok([leading.iter().product(), channels, height, width])
            }
            _ => self.refuse(op, "the input must end in channels, height and width"),
        }
    }

    fn shuffle_pixels(self, shuffle: Shuffle) -> Result<Self> {
        let sizes = self.sizes().ending_in(&shuffle.to.sizes[1..]);
        Self::apply(shuffle, [self.reshape(&shuffle.from.sizes)?])?.reshape(&sizes)
    }

    pub(crate) fn pixel_shuffle(self, factor: usize) -> Result<Self> {
        self.pixel_shuffle_op(factor).and_then(|op| self.shuffle_pixels(op))
    }

    pub(crate) fn pixel_unshuffle(self, factor: usize) -> Result<Self> {
        self.pixel_unshuffle_op(factor).and_then(|op| self.shuffle_pixels(op))
    }

    pub(crate) fn channel_shuffle(self, groups: usize) -> Result<Self> {
        let (op, sizes) = (self.channel_shuffle_op(groups)?, self.sizes());
        Self::apply(op, [self.reshape(&op.from.sizes)?])?.reshape(&sizes)
    }

    pub(crate) fn pixel_shuffle_op(&self, factor: usize) -> Result<Shuffle> {
        let [batch, channels, height, width] = self.image_sizes("pixel_shuffle", factor)?;
        let area = factor.saturating_mul(factor);
        if !channels.is_multiple_of(area) {
            return self.refuse(
                "pixel_shuffle",
                format!("{channels} channels are not a multiple of {factor}²"),
            );
        }
        Ok(Shuffle::pixels([batch, channels / area, height, width], factor))
    }

    pub(crate) fn pixel_unshuffle_op(&self, factor: usize) -> Result<Shuffle> {
        let op = "pixel_unshuffle";
        let [batch, channels, height, width] = self.image_sizes(op, factor)?;
        if !height.is_multiple_of(factor) || !width.is_multiple_of(factor) {
            return self.refuse(op, format!("the height and width must be multiples of {factor}"));
        }
        let shuffle = Shuffle::pixels([batch, channels, height / factor, width / factor], factor);
        Ok(shuffle.reversed(op))
    }

    pub(crate) fn channel_shuffle_op(&self, groups: usize) -> Result<Shuffle> {
        let (name, own) = ("channel_shuffle", self.sizes());
        let [batch, channels, ref spatial @ ..] = *own else {
            return self.refuse(name, "the input must begin with batch and channels");
        };
        if groups == 0 || !channels.is_multiple_of(groups) {
            return self.refuse(
                name,
                format!("{channels} channels do not split into {groups} equal groups"),
            );
        }
        let sizes: Axes = [batch, channels, spatial.iter().product()].into_iter().collect();
        let side = |parts: [usize; 4]| Side {
            sizes,
            parts: parts.into_iter().collect(),
            channel_parts: 2,
        };
        let part_sizes = [batch, groups, channels / groups, sizes[2]].into_iter().collect();
        Ok(Shuffle { name, part_sizes, from: side([0, 1, 2, 3]), to: side([0, 2, 1, 3]) })
    }
}

impl<E: Element> DynTensor<E> {
    /// Makes `[.., C × factor², H, W]` into `[.., C, H × factor, W × factor]`.
    ///
    /// # Errors
    /// If there are under three axes, or the channels do not divide.
    #[doc(alias = "depth_to_space")]
    pub fn pixel_shuffle(&self, factor: usize) -> Result<Self> {
        self.raw.clone().pixel_shuffle(factor).map(Self::from_raw)
    }

    /// Undoes [`pixel_shuffle`](Self::pixel_shuffle).
    ///
    /// # Errors
    /// If there are under three axes, or the height or width does not divide.
    #[doc(alias = "space_to_depth")]
    pub fn pixel_unshuffle(&self, factor: usize) -> Result<Self> {
        self.raw.clone().pixel_unshuffle(factor).map(Self::from_raw)
    }

    /// Splits the channels of `[batch, channels, ..]` into `groups`, and takes one from each in turn.
    ///
    /// # Errors
    /// If there are under two axes, or the channels do not divide.
    pub fn channel_shuffle(&self, groups: usize) -> Result<Self> {
        self.raw.clone().channel_shuffle(groups).map(Self::from_raw)
    }
}

impl<S: Shape, E: Element> Tensor<S, E> {
    /// Makes `[.., C × R², H, W]` into `[.., C, H × R, W × R]`. The layer is
    /// [`PixelShuffle`](crate::nn::PixelShuffle).
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let large: Tensor<s![3, 10, 14]> = Tensor::<s![12, 5, 7]>::zeros().pixel_shuffle::<2>();
    /// let small: Tensor<s![12, 5, 7]> = large.pixel_unshuffle::<2>();
    /// ```
    ///
    /// # Panics
    /// If `Dyn` channels do not divide.
    #[track_caller]
    #[doc(alias = "depth_to_space")]
    pub fn pixel_shuffle<const R: usize>(&self) -> Tensor<<S as PixelShuffleInput<R>>::Out, E>
    where
        S: PixelShuffleInput<R>,
    {
        Tensor::from_op(self.raw().clone().pixel_shuffle(R))
    }

    /// Undoes [`pixel_shuffle`](Self::pixel_shuffle). The layer is
    /// [`PixelUnshuffle`](crate::nn::PixelUnshuffle).
    ///
    /// # Panics
    /// If a `Dyn` height or width does not divide.
    #[track_caller]
    #[doc(alias = "space_to_depth")]
    pub fn pixel_unshuffle<const R: usize>(&self) -> Tensor<<S as PixelUnshuffleInput<R>>::Out, E>
    where
        S: PixelUnshuffleInput<R>,
    {
        Tensor::from_op(self.raw().clone().pixel_unshuffle(R))
    }

    /// Splits the channels of `[batch, channels, ..]` into `G` groups, and takes one from each in
    /// turn. The layer is [`ChannelShuffle`](crate::nn::ChannelShuffle).
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let x = Tensor::from([[0_i64, 1, 2, 3, 4, 5]]);
    /// assert_eq!(x.channel_shuffle::<2>().to_vec(), [0, 3, 1, 4, 2, 5]);
    /// ```
    ///
    /// # Panics
    /// If `Dyn` channels do not divide.
    #[track_caller]
    pub fn channel_shuffle<const G: usize>(&self) -> Self
    where
        S: ChannelShuffleInput<G>,
    {
        Self::from_op(self.raw().clone().channel_shuffle(G))
    }
}
