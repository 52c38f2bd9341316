//! Each row of one matrix against each row of another.

use super::pairwise::PairwiseDistance;
use crate::kernels::reduce::pairwise::Metric;
use crate::shape::{Dim, PairRows, Pairs, Shape};
use crate::{DynTensor, Float, Result, Tensor};

impl<E: Float> DynTensor<E> {
    /// As [`Tensor::cdist`]. The batches broadcast.
    ///
    /// # Errors
    /// If the shapes do not fit, or `p` is not 0 or more.
    pub fn cdist(&self, other: &Self, p: f64) -> Result<Self> {
        let metric = match p {
            0.0 => Metric::Nonzero,
            1.0 => Metric::Manhattan,
            2.0 => Metric::Euclidean,
            f64::INFINITY => Metric::Largest,
            0.0.. => Metric::Power,
            _ => {
                return self.raw.refuse_with(
                    &other.raw,
                    "cdist",
                    format!("`p` must be 0 or more, not {p}"),
                );
            }
        };
        self.through(|x| {
            x.pairwise_distances(other.raw.clone(), PairwiseDistance { metric, power: p })
        })
    }

    /// As [`Tensor::pdist`].
    ///
    /// # Errors
    /// If it is not a matrix, or `p` is not 0 or more.
    pub fn pdist(&self, p: f64) -> Result<Self> {
        let &[rows, _] = self.sizes() else {
            return self.raw.refuse("pdist", "it must have two axes");
        };
        let all = self.composing("pdist", &[], || self.cdist(self, p))?;
        let mut above = (0..rows).flat_map(|row| row * rows + row + 1..(row + 1) * rows);
        let places = DynTensor::from_fn(&[rows * rows.saturating_sub(1) / 2], |_| {
            above.next().unwrap_or(0) as i64
        })?;
        all.flatten()?.index_select(0, &places)
    }

    /// As [`Tensor::row_dots`]. The batches broadcast.
    ///
    /// # Errors
    /// If the shapes do not fit.
    pub fn row_dots(&self, other: &Self) -> Result<Self> {
        self.composing("row_dots", &[other.sizes()], || {
            let ((_, [_, len]), (_, [_, other_len])) =
                (self.matrices("row_dots")?, other.matrices("row_dots")?);
            match len == other_len {
                true => self.matmul(&other.transpose(-1, -2)?),
                false => self
                    .raw
                    .refuse("row_dots", format!("cannot compare {len} numbers with {other_len}")),
            }
        })
    }

    /// As [`Tensor::row_cosines`]. The batches broadcast.
    ///
    /// # Errors
    /// If the shapes do not fit.
    pub fn row_cosines(&self, other: &Self, eps: f64) -> Result<Self> {
        self.composing("row_cosines", &[other.sizes()], || {
            self.normalize(-1, 2.0, eps)?.row_dots(&other.normalize(-1, 2.0, eps)?)
        })
    }

    /// As [`Tensor::row_inverse_distances`]. The batches broadcast.
    ///
    /// # Errors
    /// As for [`cdist`](Self::cdist).
    pub fn row_inverse_distances(&self, other: &Self, p: f64, eps: f64) -> Result<Self> {
        self.composing("row_inverse_distances", &[other.sizes()], || {
            self.cdist(other, p)?.clamp_min(E::from_f64(eps))?.recip()
        })
    }
}

macro_rules! methods {
    ($($(#[$doc:meta])* $method:ident($($name:ident),*) $arguments:literal => $result:literal;)*) => {
        impl<S: Shape, E: Float> Tensor<S, E> {$(
            $(#[$doc])*
            ///
            /// ```
            /// use shapewise::prelude::*;
            ///
            /// let (a, b) = (Tensor::from([[3.0_f32, 4.0]]), Tensor::from([[3.0, 0.0], [0.0, 4.0]]));
            #[doc = concat!("assert_eq!(a.", stringify!($method), "(&b", $arguments, ").to_array(), [", $result, "]);")]
            /// ```
            ///
            /// # Panics
            /// If `Dyn` sizes differ, or a `p` is negative.
            #[track_caller]
            pub fn $method<T: Shape>(&self, other: &Tensor<T, E>, $($name: f64),*) -> Tensor<<S as PairRows<T>>::Out, E>
            where
                S: PairRows<T>,
            {
                Tensor::of(self.as_dyn().$method(other.as_dyn(), $($name),*))
            }
        )*}
    };
}

methods! {
    /// The `p`-norm of the difference between each row and each row of `other`. It comes from the
    /// differences themselves, so rows that are close keep their accuracy.
    cdist(p) ", 2.0" => "[4.0, 3.0]";
    /// The dot product of each row and each row of `other`.
    row_dots() "" => "[9.0, 16.0]";
    /// The cosine of the angle between each row and each row of `other`. A length under `eps` counts as `eps`.
    #[doc(alias = "cosine_distance")]
    row_cosines(eps) ", 1e-8" => "[0.6, 0.8]";
    /// `1 / max(distance, eps)` for the distances of [`cdist`](Self::cdist).
    #[doc(alias = "inverse_distance")]
    row_inverse_distances(p, eps) ", 2.0, 1e-8" => "[0.25, 1.0 / 3.0]";
}

impl<N: Dim, K: Dim, E: Float> Tensor<(N, K), E> {
    /// [`cdist`](Self::cdist) between each row and each later one: first those of row 0.
    ///
    /// ```
    /// assert_eq!(shapewise::Tensor::from([[0.0_f32], [1.0], [5.0]]).pdist(2.0).to_array(), [1.0, 5.0, 4.0]);
    /// ```
    ///
    /// # Panics
    /// If `p` is negative.
    #[track_caller]
    pub fn pdist(&self, p: f64) -> Tensor<(<N as Pairs>::Out,), E>
    where
        N: Pairs,
    {
        Tensor::of(self.as_dyn().pdist(p))
    }
}
