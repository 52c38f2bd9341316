//! Tables of vectors.

use crate::nn::{Forward, Module, Param};
use crate::shape::Unsqueeze;
use crate::{Const, DynTensor, Float, Result, Tensor};

/// How rows are read from a table.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Lookup {
    pub padding_index: Option<usize>,
    pub max_norm: Option<f64>,
    pub norm_type: f64,
    pub scale_by_frequency: bool,
}

impl Default for Lookup {
    fn default() -> Self {
        Self { padding_index: None, max_norm: None, norm_type: 2.0, scale_by_frequency: false }
    }
}

impl Lookup {
    pub fn shortened<E: Float>(&self, rows: DynTensor<E>) -> Result<DynTensor<E>> {
        let Some(max_norm) = self.max_norm.map(E::from_f64) else { return Ok(rows) };
        let norms = rows.norm_axis_keep(1, self.norm_type)?;
        let factors = norms
            .gt(max_norm)?
            .choose(((&norms + E::from_f64(1e-7))?.recip()? * max_norm)?, E::one())?;
        factors.broadcast(rows.sizes())? * rows
    }

    /// A row for each of a list of `indices`.
    pub fn rows<E: Float>(
        &self,
        table: &DynTensor<E>,
        indices: &DynTensor<i64>,
    ) -> Result<DynTensor<E>> {
        let rows = table.index_select(0, indices)?;
        if !rows.is_tracked()
            || (self.padding_index, self.max_norm, self.scale_by_frequency) == (None, None, false)
        {
            return self.shortened(rows);
        }
        let mut shares = match self.padding_index {
            Some(padding) => indices.ne(padding as i64)?.cast()?,
            None => DynTensor::<E>::ones(indices.sizes())?,
        };
        if self.scale_by_frequency {
            let counts =
                DynTensor::<E>::zeros(&table.sizes()[..1])?.scatter_add(0, indices, E::one())?;
            shares = (shares / counts.index_select(0, indices)?)?;
        }
        (&rows * shares.broadcast_along(&[0], rows.sizes())?)?
            .passing_as(self.shortened(rows.detach())?)
    }
}

/// The methods that a table of `N` rows has for its `lookup`.
macro_rules! lookup_methods {
    () => {
        /// Sets the row that stands for padding. It gets no gradient.
        ///
        /// In a table that is still as it was drawn, the row is zeroed. One that was loaded, set or trained is kept.
        ///
        /// # Panics
        /// If there is no such row.
        #[must_use]
        #[track_caller]
        #[doc(alias = "padding_idx")]
        pub fn with_padding_index(mut self, index: usize) -> Self {
            assert!(index < N, "the padding index must be under {N}, not {index}");
            // A blank table is about to be loaded.
            if self.weight.provenance.is_drawn && !$crate::ops::create::blank::is_blank() {
                let is_padding =
                    Tensor::<(Const<N>, Const<1>), bool>::from_fn(|row| row == index).broadcast();
                let table = self.weight.detach();
                self.weight.set(
                    table.masked_fill::<Tensor<(Const<N>, Const<D>), bool>, _>(
                        is_padding,
                        E::zero(),
                    ),
                );
                self.weight.provenance.is_drawn = true;
            }
            self.lookup.padding_index = Some(index);
            self
        }

        /// Sets the norm to which longer rows are shortened as they are read. The gradient passes straight through.
        ///
        /// PyTorch also writes them back. Here [`renormalize`](Self::renormalize) does that.
        ///
        /// # Panics
        /// Unless it is a finite number over 0.
        #[must_use]
        #[track_caller]
        pub fn with_max_norm(mut self, max_norm: f64) -> Self {
            self.lookup.max_norm =
                Some($crate::nn::module::settings::positive("max norm", max_norm));
            self
        }

        /// Sets the `p` of that norm. The default is 2.
        ///
        /// # Panics
        /// Unless it is over 0.
        #[must_use]
        #[track_caller]
        pub fn with_norm_type(mut self, p: f64) -> Self {
            assert!(p > 0.0, "the norm type must be over 0, not {p}");
            self.lookup.norm_type = p;
            self
        }

        /// Sets whether a row's gradient is divided by how often the input has it. By default it is not.
        #[must_use]
        #[doc(alias = "scale_grad_by_freq")]
        pub fn with_scale_by_frequency(mut self, scale: bool) -> Self {
            self.lookup.scale_by_frequency = scale;
            self
        }

        /// Shortens each row of the table that is over the [largest norm](Self::with_max_norm).
        #[track_caller]
        pub fn renormalize(&mut self) {
            self.weight.set(Tensor::of(self.lookup.shortened(self.weight.detach().into_dyn())));
        }
    };
}
pub(crate) use lookup_methods;

/// A table of `N` vectors of `D` numbers. It replaces each index with its vector, on a new last axis.
///
/// ```
/// use shapewise::prelude::*;
///
/// let words = Embedding::<100, 8>::init(&mut StdRng::seed_from_u64(0));
/// let y: Tensor<s![1, 3, 8]> = words.forward(Tensor::from([[17, 4, 99]]));
/// ```
///
/// # Panics
/// `forward` panics if an index is out of range.
#[derive(Module, Clone, Debug)]
pub struct Embedding<const N: usize, const D: usize, E: Float = f32> {
    /// The table.
    #[module(init = |rng| Param::drawn(Tensor::randn(rng)))]
    pub weight: Param<(Const<N>, Const<D>), E>,
    #[module(skip)]
    lookup: Lookup,
}

impl<const N: usize, const D: usize, E: Float> Embedding<N, D, E> {
    lookup_methods!();
}

impl<S: Unsqueeze<-1>, const N: usize, const D: usize, E: Float> Forward<Tensor<S, i64>>
    for Embedding<N, D, E>
{
    type Output = Tensor<<S as Unsqueeze<-1>>::Grown<Const<D>>, E>;

    #[track_caller]
    fn forward(&self, indices: Tensor<S, i64>) -> Self::Output {
        let (table, indices) = (self.weight.as_dyn(), indices.as_dyn());
        Tensor::of(table.composing("embedding", &[indices.sizes()], || {
            self.lookup
                .rows(table, &indices.flatten()?)?
                .reshape(&indices.raw.sizes().followed_by(&[D]))
        }))
    }
}
