//! The range and the type that each tensor gets.

use super::params::QuantType;
use super::pass::Pass;
use super::{Int8Range, Saturation, Statistics, Width};
use crate::Result;
use crate::graph::ValueId;

/// A range that lies this many times its own length from zero is stored less its middle.
const FAR: f32 = 8.0;
/// Fewer elements say too little about where a range starts.
const FEWEST: usize = 16;
/// With fewer elements, fresh inputs often go beyond a range, so it is widened a little.
const MANY: usize = 4096;

pub fn union(a: [f32; 2], b: [f32; 2]) -> [f32; 2] {
    [a[0].min(b[0]), a[1].max(b[1])]
}

impl<'a> Pass<'a> {
    pub(super) fn statistics(&self, value: ValueId) -> Option<&'a Statistics> {
        self.calibration?.statistics[self.structure.key(value)].as_ref()
    }

    /// The least width that `value` is rounded to.
    pub(super) fn width(&self, value: ValueId) -> Width {
        let key = self.structure.key(value);
        let least = self.calibration.map_or(Width::Float, |own| own.width);
        let own = self.precision.widths.get(&key).copied().unwrap_or(Width::Int8);
        least.max(own).max(if self.structure.wide.contains(&key) {
            Width::Int16
        } else {
            Width::Int8
        })
    }

    /// The width of an op that reads `operands` and writes `output`: the widest of theirs.
    pub(super) fn common_width(
        &mut self,
        operands: &[ValueId],
        output: Option<ValueId>,
    ) -> Result<Width> {
        let mut width = output.map_or(Width::Int8, |output| self.width(output));
        for &operand in operands {
            width = width
                .max(self.affine(operand)?.map_or_else(|| self.width(operand), QuantType::width));
        }
        Ok(width)
    }

    /// What `value` must span at `width`. It may be infinite.
    pub(super) fn range(&self, value: ValueId, width: Width) -> Result<Option<[f32; 2]>> {
        if let Some(array) = self.rewrite.old.constant(value) {
            let distinct = array.view(array.layout.distinct()).contiguous()?;
            let widen = |range, &own: &f32| (!own.is_nan()).then(|| union(range, [own; 2]));
            return Ok(distinct.dense().iter().try_fold([0.0; 2], widen));
        }
        let (Some(calibration), Some(own)) = (self.calibration, self.statistics(value)) else {
            return Ok(None);
        };
        let (saturation, is_wide) =
            (self.structure.saturations.get(&self.structure.key(value)), width > Width::Int8);
        let range = match calibration.int8_range {
            _ if own.is_fixed => return Ok(Some(own.range)),
            Int8Range::Clipped if !is_wide && saturation.is_none() => own.clipped,
            Int8Range::WithHeadroom if !is_wide => own.with_headroom,
            _ => own.range,
        };
        let [low, high] =
            if calibration.covers_outliers { union(range, own.range_with_outliers) } else { range };
        let [least, most] = match saturation {
            None => [f32::NEG_INFINITY, f32::INFINITY],
            Some(Saturation::Outside(ends)) => {
                ends.map(|end| if is_wide { 2.0 * end } else { end })
            }
            // All that lies lower adds less than a fraction of a step to a row's total.
            Some(&Saturation::Softmax { operand, axis }) => {
                let len = self.rewrite.old.ty(operand).sizes[axis] as f32;
                [own.least_peak - libm::logf(len * if is_wide { 1e5 } else { 1e3 }), f32::INFINITY]
            }
        };
        let unseen = if own.count < MANY && !is_wide {
            (2.0 / (own.count as f32).sqrt()).min(0.25)
        } else {
            0.0
        };
        let [low, high] = [low, high].map(|end| (end * (1.0 + unseen)).max(least).min(most));
        // Sixteen bits can spare one for inputs that calibration has not seen.
        let margin = if is_wide { (high - low) / 2.0 } else { 0.0 };
        Ok(Some([(low - margin).max(least), (high + margin).min(most)])
            .filter(|ends| ends[0] <= ends[1]))
    }

    /// The type of that `width` for `value`, with a scale of at least `least`.
    pub(super) fn own_type(
        &self,
        value: ValueId,
        width: Width,
        least: f64,
    ) -> Result<Option<QuantType>> {
        Ok(self.range(value, width)?.and_then(|range| QuantType::covering(range, width, least)))
    }

    /// The type in which an op of that `width` reads `value`. Bytes become `i16` with no loss.
    pub(super) fn operand_type(
        &mut self,
        value: ValueId,
        width: Width,
    ) -> Result<Option<QuantType>> {
        Ok(match self.affine(value)? {
            _ if width == Width::Float => None,
            Some(own) if own.width() < width => {
                Some(QuantType::int16(own.params.scale)).filter(|own| own.is_valid())
            }
            Some(own) => Some(own),
            None => self.own_type(value, width, 0.0)?,
        })
    }

    /// An offset to take from `value` if it lies far from zero, and what is then left of its range.
    pub(super) fn centred(&self, value: ValueId, width: Width) -> Option<(f32, [f32; 2])> {
        let (own, key) = (self.statistics(value)?, self.structure.key(value));
        let [low, high] =
            if self.calibration?.covers_outliers { own.range_with_outliers } else { own.range };
        let is_far = low.max(-high) > FAR * (high - low) && high > low && (high - low).is_finite();
        let reach = (high - low)
            * if own.is_fixed {
                0.5
            } else if width > Width::Int8 {
                2.0
            } else {
                0.75
            };
        (is_far && own.count >= FEWEST && !self.structure.integer_states.contains(&key))
            .then(|| (low.midpoint(high), [-reach, reach]))
    }
}
