//! What `rearrange!`, `reduce!` and `repeat!` do at run time: reshape, reduce, permute, broadcast and reshape again.

use std::marker::PhantomData;

use smallvec::SmallVec;

use crate::shape::{MAX_RANK, Shape};
use crate::tensor::RawTensor;
use crate::{DynTensor, Element, Error, Result, Tensor};

type List = SmallVec<[usize; 12]>;

/// For each axis of a tensor, the numbers of the pattern's axes that it is made of. The number 0 is the ellipsis, and `None`
/// is that outside parentheses.
pub type Side = &'static [Option<&'static [usize]>];

type Reduce<E> = fn(&DynTensor<E>, &[isize]) -> Result<DynTensor<E>>;

/// A pattern that its macro has checked.
#[doc(hidden)]
#[derive(Clone, Copy, Debug)]
pub struct Einops {
    pub op: &'static str,
    pub text: &'static str,
    pub left: Side,
    pub right: Side,
}

/// The pattern's axes in the order that they now have in the tensor, and the size of each by its number.
struct Arrangement {
    axes: List,
    sizes: List,
}

impl Arrangement {
    fn product(&self, axes: &[usize]) -> usize {
        axes.iter().fold(1, |product, &axis| self.sizes[axis].saturating_mul(product))
    }

    fn each(&self, axes: &[usize]) -> List {
        axes.iter().map(|&axis| self.sizes[axis]).collect()
    }

    /// The sizes of the runs of axes between these positions.
    fn cut<const N: usize>(&self, cuts: [usize; N]) -> List {
        let ends = cuts.into_iter().chain([self.axes.len()]);
        [0].into_iter()
            .chain(cuts)
            .zip(ends)
            .map(|(start, end)| self.product(&self.axes[start..end]))
            .collect()
    }

    fn reduce<E: Element>(
        &mut self,
        mut x: RawTensor,
        kept: &[usize],
        reduce: Reduce<E>,
    ) -> Result<RawTensor> {
        let gone: SmallVec<[isize; 12]> = (0..)
            .zip(&self.axes)
            .filter(|(_, axis)| !kept.contains(axis))
            .map(|(at, _)| at)
            .collect();
        if self.axes.len() <= MAX_RANK && !gone.is_empty() {
            x = reduce(&DynTensor::from_raw(x.reshape(&self.each(&self.axes))?), &gone)?.raw;
            self.axes.retain(|axis| kept.contains(axis));
        }
        while let Some(at) = self.axes.iter().position(|axis| !kept.contains(axis)) {
            x = reduce(&DynTensor::from_raw(x.reshape(&self.cut([at, at + 1]))?), &[1])?.raw;
            self.axes.remove(at);
        }
        Ok(x)
    }

    /// With more axes than a tensor can have, it moves one run of them at a time.
    fn permute(&mut self, mut x: RawTensor, order: &[usize]) -> Result<RawTensor> {
        let place =
            |axes: &[usize], axis| axes.iter().position(|own| own == axis).unwrap_or_default();
        while let Some(at) = self.axes.iter().zip(order).position(|(own, wanted)| own != wanted) {
            if order.len() <= MAX_RANK {
                let sources: SmallVec<[isize; MAX_RANK]> =
                    order.iter().map(|axis| place(&self.axes, axis) as isize).collect();
                x = x.reshape(&self.each(&self.axes))?.permute(&sources)?;
                self.axes = order.into();
            } else {
                let start = place(&self.axes, &order[at]);
                let len = self.axes[start..]
                    .iter()
                    .zip(&order[at..])
                    .take_while(|(own, wanted)| own == wanted)
                    .count();
                x = x.reshape(&self.cut([at, start, start + len]))?.transpose(1, 2)?;
                self.axes[at..start + len].rotate_right(len);
            }
        }
        Ok(x)
    }

    fn repeat(&mut self, mut x: RawTensor, order: &[usize]) -> Result<RawTensor> {
        if order.len() <= MAX_RANK && order.len() > self.axes.len() {
            let thin: List = order
                .iter()
                .map(|axis| if self.axes.contains(axis) { self.sizes[*axis] } else { 1 })
                .collect();
            return x.reshape(&thin)?.broadcast(&self.each(order));
        }
        while let Some(at) = order.iter().position(|axis| !self.axes.contains(axis)) {
            x = x.reshape(&self.cut([at, at]))?;
            self.axes.insert(at, order[at]);
            x = x.broadcast(&self.cut([at, at + 1]))?;
        }
        Ok(x)
    }
}

#[doc(hidden)]
impl Einops {
    /// The left side, where the axes of the ellipsis get the numbers after all others.
    fn bind(self, x: &RawTensor, given: &[Option<usize>]) -> Result<Arrangement> {
        let (own, mut axis) = (x.sizes(), 0);
        let mut found = Arrangement {
            axes: List::new(),
            sizes: given.iter().map(|size| size.unwrap_or(1)).collect(),
        };
        for group in self.left {
            let Some(group) = group else {
                for _ in self.left.len() - 1..own.len() {
                    found.axes.push(found.sizes.len());
                    found.sizes.push(own[axis]);
                    axis += 1;
                }
                continue;
            };
            let (size, part) = (own[axis], found.product(group));
            match group.iter().find(|&&own| given[own].is_none()) {
                Some(&unknown) if part > 0 && size.is_multiple_of(part) => {
                    found.sizes[unknown] = size / part
                }
                Some(_) => {
                    return x.refuse(
                        self.op,
                        format!(
                            "the {size} items on axis {axis} do not split into {part} equal parts"
                        ),
                    );
                }
                None if size != part => {
                    return x.refuse(self.op, format!("axis {axis} must have size {part}"));
                }
                None => {}
            }
            found.axes.extend_from_slice(group);
            axis += 1;
        }
        Ok(found)
    }

    fn run<E: Element>(
        self,
        x: &RawTensor,
        given: &[Option<usize>],
        reduce: Option<Reduce<E>>,
    ) -> Result<RawTensor> {
        let mut now = self.bind(x, given)?;
        let (ellipsis, mut order, mut sizes) =
            (given.len()..now.sizes.len(), List::new(), List::new());
        for group in self.right {
            let start = order.len();
            for &axis in group.unwrap_or(&[0]) {
                order.extend(if axis == 0 { ellipsis.clone() } else { axis..axis + 1 });
            }
            sizes.extend(if group.is_some() {
                [now.product(&order[start..])][..].into()
            } else {
                now.each(&order[start..])
            });
        }
        let x =
            reduce.map_or_else(|| Ok(x.clone()), |reduce| now.reduce(x.clone(), &order, reduce))?;
        let kept: List = order.iter().copied().filter(|axis| now.axes.contains(axis)).collect();
        let x = now.permute(x, &kept)?;
        now.repeat(x, &order)?.reshape(&sizes)
    }

    #[track_caller]
    pub fn apply<S: Shape, T: Shape, E: Element>(
        self,
        x: &Tensor<S, E>,
        given: &[Option<usize>],
        reduce: Option<Reduce<E>>,
        _: PhantomData<T>,
    ) -> Tensor<T, E> {
        let result =
            self.run(x.raw(), given, reduce).and_then(|y| DynTensor::<E>::from_raw(y).typed::<T>());
        crate::error::or_panic(
            result.map_err(|error: Error| error.of_op(self.op, &[x.sizes()]).about(self.text)),
        )
    }
}
