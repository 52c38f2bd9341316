//! Which inputs along one axis are read for a point between them, and with which weights.

use core::hint::select_unpredictable;

use shapewise_macros::Source;

use crate::simd::Real;

/// How many neighbours a point is made from: 1, 2 or 4.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Source)]
pub enum Filter {
    Nearest,
    Linear,
    Cubic,
}

/// What `grid_sample` finds outside an image.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Source)]
#[non_exhaustive]
pub enum GridPadding {
    /// Zeros.
    #[default]
    Zeros,
    /// The nearest pixel of the border.
    Border,
    /// The image, mirrored at its edges as often as it takes.
    Reflection,
}

/// The weight of `tap`, of the four around a point, given how far that is past the second; or the
/// weight's derivative of this `order`. It is Keys' cubic with a = -0.75.
#[inline(always)]
pub fn cubic<E: Real>(tap: usize, order: u8) -> impl Fn(E) -> E {
    const A: f64 = -0.75;
    // The factors of t³, t², t and 1.
    const FACTORS: [[f64; 4]; 4] = [
        [A, -2.0 * A, A, 0.0],
        [A + 2.0, -A - 3.0, 0.0, 1.0],
        [-A - 2.0, 2.0 * A + 3.0, -A, 0.0],
        [-A, A, 0.0, 0.0],
    ];
    let derivative = |[a, b, c, _]: [f64; 4], _| [0.0, 3.0 * a, 2.0 * b, c];
    let [a, b, c, d] = (0..order).fold(FACTORS[tap], derivative);
    move |t| ((E::of(a) * t + E::of(b)) * t + E::of(c)) * t + E::of(d)
}

/// How a grid's coordinates, from -1 to 1, are read.
#[derive(Clone, Copy, Debug, Source)]
pub struct Sampling {
    pub filter: Filter,
    pub padding: GridPadding,
    pub align_corners: bool,
}

/// Points that are worked on together. Loops over them are simple enough to become vector code.
/// They are on the stack, of which a microcontroller has little.
pub const BLOCK: usize = if cfg!(target_os = "none") { 2 } else { 16 };

/// One number for each point of a block.
pub type Lanes<T> = [T; BLOCK];

/// Past the end of any axis, one point is as good as another.
pub const FAR: f64 = 4_294_967_296.0;

/// What stands for an input that is outside the image.
pub const OUTSIDE: i32 = -1;

#[inline(always)]
pub fn each<T: Copy + Default>(lane: impl Fn(usize) -> T) -> Lanes<T> {
    let mut lanes = [T::default(); BLOCK];
    for (index, out) in lanes.iter_mut().enumerate() {
        *out = lane(index);
    }
    lanes
}

/// The inputs that one coordinate of each point reads.
#[derive(Clone, Copy, Debug)]
pub struct Stencil<E> {
    pub len: usize,
    pub inputs: [Lanes<i32>; 4],
    pub weights: [Lanes<E>; 4],
    /// The derivative of each weight by the coordinate.
    pub derivatives: [Lanes<E>; 4],
}

impl<E: Real> Stencil<E> {
    /// That of an axis which the image does not have.
    #[inline(always)]
    pub fn single() -> Self {
        Self {
            len: 1,
            inputs: [[0; BLOCK]; 4],
            weights: [[E::one(); BLOCK]; 4],
            derivatives: [[E::zero(); BLOCK]; 4],
        }
    }
}

impl Sampling {
    /// Moves `positions` into an axis of `size`, and multiplies `derivatives` by the slope of that move.
    #[inline(always)]
    fn bring_inside<E: Real>(
        &self,
        size: usize,
        positions: &mut Lanes<E>,
        derivatives: &mut Lanes<E>,
    ) {
        let (zero, last) = (E::zero(), E::of((size - 1) as f64));
        if self.padding == GridPadding::Reflection {
            let low = E::of(if self.align_corners { 0.0 } else { -0.5 });
            let (span, period) = (last - low - low, (last - low - low) * E::of(2.0));
            for (position, slope) in positions.iter_mut().zip(&mut *derivatives) {
                let distance = (*position - low).abs();
                let within = distance - (distance / period).floor() * period;
                *slope = if (*position < low) == (within < span) { -*slope } else { *slope };
                *position = low + if within < span { within } else { period - within };
            }
        }
        if self.padding != GridPadding::Zeros {
            for (position, slope) in positions.iter_mut().zip(derivatives) {
                *slope = if (*position > zero) & (*position < last) { *slope } else { zero };
                *position = if *position > zero { *position } else { zero };
                *position = if *position < last { *position } else { last };
            }
        }
    }

    /// The weights of the taps around points that are `t` past a pixel, or their derivative of this
    /// `order`, times `scale`.
    #[inline(always)]
    fn weigh<E: Real>(&self, t: &Lanes<E>, order: u8, scale: &Lanes<E>, out: &mut [Lanes<E>; 4]) {
        match (self.filter, order) {
            (Filter::Nearest, 0) => out[0] = *scale,
            (Filter::Linear, 0) => {
                [out[0], out[1]] =
                    [each(|at| (E::one() - t[at]) * scale[at]), each(|at| t[at] * scale[at])]
            }
            (Filter::Linear, 1) => [out[0], out[1]] = [each(|at| -scale[at]), *scale],
            (Filter::Cubic, _) => {
                for (tap, out) in out.iter_mut().enumerate() {
                    let weight = cubic(tap, order);
                    *out = each(|at| weight(t[at]) * scale[at]);
                }
            }
            _ => *out = [[E::zero(); BLOCK]; 4],
        }
    }

    /// Writes the stencil at `coordinates`, or its derivative of this `order`. NaN counts as -1.
    #[inline(always)]
    pub fn stencil<E: Real>(
        &self,
        size: usize,
        coordinates: &Lanes<E>,
        order: u8,
        out: &mut Stencil<E>,
    ) {
        let (zero, one, half) = (E::zero(), E::one(), E::of(0.5));
        let step = E::of((size - usize::from(self.align_corners)) as f64) * half;
        let (first, far) = (if self.align_corners { zero } else { half }, E::of(FAR));
        let mut positions = each(|at| {
            let position = (coordinates[at] + one) * step;
            let position = select_unpredictable(position.is_nan(), zero, position);
            let position = select_unpredictable(position < far, position, far);
            select_unpredictable(position > -far, position, -far) - first
        });
        let mut derivatives = [step; BLOCK];
        if self.filter != Filter::Cubic {
            self.bring_inside(size, &mut positions, &mut derivatives);
        }
        let floors = each(|at| positions[at].floor());
        let t = each(|at| positions[at] - floors[at]);

        let (firsts, len) = match self.filter {
            Filter::Nearest => {
                let is_odd = |at: usize| (floors[at] * half).floor() != floors[at] * half;
                let rounds_up = |at: usize| (t[at] > half) | ((t[at] == half) & is_odd(at));
                (each(|at| if rounds_up(at) { floors[at] + one } else { floors[at] }), 1)
            }
            Filter::Linear => (floors, 2),
            Filter::Cubic => (each(|at| floors[at] - one), 4),
        };
        out.len = len;
        for (tap, out) in (0_u8..).zip(&mut out.inputs[..len]) {
            let mut inputs = each(|at| firsts[at] + E::of(tap.into()));
            if self.filter == Filter::Cubic {
                self.bring_inside(size, &mut inputs, &mut [zero; BLOCK]);
            }
            *out = each(|at| inputs[at].to_index());
            *out = each(|at| if (out[at] as u32) < size as u32 { out[at] } else { OUTSIDE });
        }
        let scale =
            (0..order).fold([one; BLOCK], |scale, _| each(|at| scale[at] * derivatives[at]));
        self.weigh(&t, order, &scale, &mut out.weights);
        self.weigh(
            &t,
            order.saturating_add(1),
            &each(|at| scale[at] * derivatives[at]),
            &mut out.derivatives,
        );
    }
}
