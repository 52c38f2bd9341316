//! The negative log-likelihood of class labels, and cross entropy on top of it.

use crate::tensor::{Array, Backward, Call, Keeps, Op, RawTensor, Scalar, with_float};
use crate::{DynTensor, Error, Float, Result};

/// The label of a sample that does not count, as in PyTorch.
const IGNORED: i64 = -100;

/// The mean, over the rows that count, of minus the element at each row's label.
#[derive(Debug)]
struct Nll;

/// The gradient of [`Nll`], from that of the loss and the labels.
#[derive(Debug)]
struct NllGradient {
    classes: usize,
}

/// The (row, class) of each label that counts.
fn targets(labels: &Array, classes: usize) -> Result<Vec<[usize; 2]>> {
    let labels = labels.contiguous()?;
    let counted = labels.dense::<i64>().iter().enumerate().filter(|(_, label)| **label != IGNORED);
    let target = |(row, &label): (usize, &i64)| match usize::try_from(label) {
        Ok(class) if class < classes => Ok([row, class]),
        _ => {
            let reason = format!(
                "sample {row} has label {label}, but there are {classes} classes, counted from 0"
            );
            Err(Error::op("cross_entropy", &[&[labels.len(), classes], &labels.sizes()], reason))
        }
    };
    counted.map(target).collect()
}

impl Op for Nll {
    fn name(&self) -> &'static str {
        "cross_entropy"
    }

    fn forward(&self, Call { inputs, .. }: Call<'_>) -> Result<Array> {
        let (x, targets) = (&inputs[0], targets(&inputs[1], inputs[0].sizes()[1])?);
        let total: f64 = targets.iter().map(|target| x.scalar(target).as_f64()).sum();
        Ok(Array::row_major(x.dtype(), &[])?.filled(Scalar::Float(-total / targets.len() as f64)))
    }

    fn keeps(&self) -> Keeps {
        Keeps::Inputs
    }

    fn backward(&self, g: RawTensor, pass: &mut Backward<'_>) -> Result<()> {
        pass.give(0, |pass| {
            RawTensor::apply(NllGradient { classes: pass.sizes(0)[1] }, [g, pass.input(1)])
        })
    }
}

impl Op for NllGradient {
    fn name(&self) -> &'static str {
        "cross_entropy's gradient"
    }

    fn forward(&self, Call { inputs, .. }: Call<'_>) -> Result<Array> {
        let (g, targets) = (&inputs[0], targets(&inputs[1], self.classes)?);
        let mut out = Array::row_major(g.dtype(), &[inputs[1].len(), self.classes])?.zeroed();
        with_float!(g.dtype(), |E| {
            let (share, out) = (-g.strided::<E>()[0] / targets.len() as E, out.dense_mut());
            targets.iter().for_each(|[row, class]| out[row * self.classes + class] = share);
        });
        Ok(out)
    }

    fn keeps(&self) -> Keeps {
        Keeps::Inputs
    }

    fn backward(&self, g: RawTensor, pass: &mut Backward<'_>) -> Result<()> {
        pass.give(0, |pass| RawTensor::apply(Nll, [g, pass.input(1)]))
    }
}

impl RawTensor {
    pub(crate) fn cross_entropy(self, labels: Self) -> Result<Self> {
        if self.rank() != 2 || *labels.sizes() != self.sizes()[..1] {
            return self.refuse_with(
                &labels,
                "cross_entropy",
                "the scores must be [batch, classes] and the labels [batch]",
            );
        }
        Self::apply(Nll, [self.softmax(true, 1)?, labels])
    }
}

impl<E: Float> DynTensor<E> {
    /// [`cross_entropy`](crate::nn::cross_entropy), with this tensor as the scores.
    ///
    /// # Errors
    /// If the shapes are not `[batch, classes]` and `[batch]`, or a label is out of range.
    pub fn cross_entropy(&self, labels: &DynTensor<i64>) -> Result<Self> {
        self.raw.clone().cross_entropy(labels.raw.clone()).map(Self::from_raw)
    }
}
