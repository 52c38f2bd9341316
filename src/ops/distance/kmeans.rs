//! Clustering the rows of a matrix.

use rand::Rng;

use crate::error::or_panic;
use crate::shape::{Dim, PairRows};
use crate::{DynTensor, Float, Result, Tensor};

const OP: &str = "kmeans";

impl<E: Float> DynTensor<E> {
    /// As [`Tensor::kmeans`].
    ///
    /// # Errors
    /// If it is not a matrix of finite numbers, or there are no clusters or more than rows.
    pub fn kmeans(
        &self,
        clusters: usize,
        max_rounds: usize,
        rng: &mut (impl Rng + ?Sized),
    ) -> Result<(Self, DynTensor<i64>)> {
        self.composing(OP, &[], || match *self.sizes() {
            [rows, _] if !(1..=rows).contains(&clusters) => {
                self.raw.refuse(OP, format!("cannot make {clusters} clusters of {rows} rows"))
            }
            [_, _] if !self.is_finite()?.all()?.item()? => {
                self.raw.refuse(OP, "every element must be finite")
            }
            [_, _] => self.kmeans_from(&self.detach().spread_rows(clusters, rng)?, max_rounds),
            _ => self.raw.refuse(OP, "it must have two axes"),
        })
    }

    /// k-means++: each row is drawn by its squared distance from those drawn before.
    fn spread_rows(&self, count: usize, rng: &mut (impl Rng + ?Sized)) -> Result<Self> {
        let (points, mut drawn) = (self.cast::<f64>()?, Vec::new());
        let mut nearest = DynTensor::full(&self.sizes()[..1], f64::INFINITY)?;
        while drawn.len() < count {
            // Before the first, and once every row is a centre, any will do.
            let is_informative = !drawn.is_empty() && nearest.gt(0.0)?.any()?.item()?;
            let weights = if is_informative {
                (&nearest / nearest.max()?)?.square()
            } else {
                nearest.ones_like()
            }?;
            let row = weights.multinomial_with_replacement(1, rng)?;
            nearest =
                nearest.minimum(points.cdist(&points.index_select(0, &row)?, 2.0)?.squeeze(1)?)?;
            drawn.push(row);
        }
        self.index_select(0, &DynTensor::concat(&drawn, 0)?)
    }

    /// As [`Tensor::kmeans_from`].
    ///
    /// # Errors
    /// Unless both are matrices with rows of one length, and there is a centre.
    pub fn kmeans_from(&self, centers: &Self, max_rounds: usize) -> Result<(Self, DynTensor<i64>)> {
        self.composing(OP, &[centers.sizes()], || {
            let (&[_, len], &[clusters @ (1..), _]) = (self.sizes(), centers.sizes()) else {
                return self.raw.refuse(OP, "both must have two axes, and there must be a centre");
            };
            let nearest =
                |centers: &Self| self.detach().cdist(&centers.detach(), 2.0)?.argmin_axis(1);
            let (mut centers, mut members) = (centers.clone(), nearest(centers)?);
            for _ in 0..max_rounds {
                let sums =
                    centers.zeros_like()?.scatter_add(0, &members.broadcast_axis(1, len)?, self)?;
                let counts = Self::zeros(&[clusters])?
                    .scatter_add(0, &members, E::one())?
                    .broadcast_axis(1, len)?;
                centers =
                    counts.eq(E::zero())?.choose(centers, (sums / counts.clamp_min(E::one())?)?)?;
                let before = std::mem::replace(&mut members, nearest(&centers)?);
                // A plan cannot look, and so runs every round.
                if !members.raw.is_traced() && members.equal(&before)? {
                    break;
                }
            }
            Ok((centers, members))
        })
    }
}

type Clusters<N, K, F, E> = (Tensor<(K, F), E>, Tensor<(N,), i64>);

impl<N: Dim, F: Dim, E: Float> Tensor<(N, F), E> {
    /// Groups the rows into `clusters`, starting from k-means++. It returns the centers, and each
    /// row's nearest one.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let points = Tensor::from([[0.0_f32], [2.0], [100.0], [102.0]]);
    /// let (centers, members) = points.kmeans(Const::<2>, 20, &mut StdRng::seed_from_u64(0));
    /// assert_eq!(centers.index_select::<0>(&members).to_vec(), [1.0, 1.0, 101.0, 101.0]);
    /// ```
    ///
    /// # Panics
    /// If an element is not finite, or there are no clusters or more than rows.
    #[track_caller]
    pub fn kmeans<K: Dim>(
        &self,
        clusters: K,
        max_rounds: usize,
        rng: &mut (impl Rng + ?Sized),
    ) -> Clusters<N, K, F, E> {
        let (centers, members) = or_panic(self.as_dyn().kmeans(clusters.size(), max_rounds, rng));
        (Tensor::of(Ok(centers)), Tensor::of(Ok(members)))
    }

    /// [`kmeans`](Self::kmeans) from given `centers`. Each round moves a centre to the mean of its
    /// rows, if it has any, until no row changes its cluster. Gradients flow through those means.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let (centers, _) = Tensor::from([[0.0_f32], [2.0], [9.0]]).kmeans_from(&Tensor::from([[0.0], [3.0]]), 20);
    /// assert_eq!(centers.to_vec(), [1.0, 9.0]);
    /// ```
    ///
    /// # Panics
    /// If there are no centers, or `Dyn` sizes differ.
    #[track_caller]
    pub fn kmeans_from<K: Dim, G: Dim>(
        &self,
        centers: &Tensor<(K, G), E>,
        max_rounds: usize,
    ) -> Clusters<N, K, F, E>
    where
        (N, F): PairRows<(K, G)>,
    {
        let (centers, members) = or_panic(self.as_dyn().kmeans_from(centers.as_dyn(), max_rounds));
        (Tensor::of(Ok(centers)), Tensor::of(Ok(members)))
    }
}
