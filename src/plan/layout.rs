//! Chooses layouts. A view only changes strides, and a tensor is copied only when a step needs it
//! in an order that it is not in. Convolutions and pools ask for channels last and write it, and
//! other steps keep the order that they are given, so a network converts once at each end.

use super::bytes::Bytes;
use super::program::{Argument, Buffer, Form, Kernel, Port, Program, Slot, Step};
use crate::runtime::{self, Gather, bytes_of};
use crate::tensor::{Array, Axes, Layout};
use crate::{DType, Result};

/// A tensor of the program.
#[derive(Clone, Debug)]
pub struct Value {
    pub home: Home,
    pub layout: Layout,
    pub dtype: DType,
}

#[derive(Clone, Debug)]
pub enum Home {
    Slot(Slot),
    /// A constant is stored only when a step reads it, in the order that the step wants.
    Unstored(Array),
}

impl Value {
    pub fn constant(array: Array) -> Self {
        Self { layout: array.layout, dtype: array.dtype(), home: Home::Unstored(array) }
    }

    pub fn sizes(&self) -> Axes {
        self.layout.sizes
    }

    /// The order that suits an elementwise step on `values`: a constant can take any.
    pub fn common_order(values: &[Value]) -> Axes {
        let mut computed = values.iter().filter(|value| matches!(value.home, Home::Slot(_)));
        computed
            .find_map(|value| value.layout.dense_order())
            .unwrap_or_else(|| Axes::in_order(values[0].sizes().len()))
    }
}

/// A step's kernel, and what it reads.
pub struct Call<'a> {
    pub name: &'a str,
    pub kernel: Kernel,
    pub arguments: Vec<Argument>,
    pub inputs: &'a [Value],
    pub multiply_adds: usize,
}

impl<'a> Call<'a> {
    pub fn new(
        name: &'a str,
        kernel: impl Into<Kernel>,
        arguments: impl Into<Vec<Argument>>,
        inputs: &'a [Value],
    ) -> Self {
        Self { name, kernel: kernel.into(), arguments: arguments.into(), inputs, multiply_adds: 0 }
    }
}

impl Program {
    /// A new buffer, which nothing has written yet.
    pub fn allocate(&mut self, dtype: DType, sizes: Axes, order: &[usize]) -> Result<Value> {
        let layout = Layout::dense(sizes, order)?;
        self.buffers.push(Buffer { bytes: layout.len() * dtype.size(), offset: 0 });
        Ok(Value { home: Home::Slot(Slot::Buffer(self.buffers.len() - 1)), layout, dtype })
    }

    /// Adds a step that writes the new buffer `out`, unless that is empty and the step cannot fail.
    pub fn step(
        &mut self,
        Call { name, kernel, arguments, inputs, multiply_adds }: Call<'_>,
        out: &Value,
    ) {
        let Home::Slot(Slot::Buffer(buffer)) = out.home else {
            unreachable!("steps write buffers")
        };
        let (port, input_sizes) = (
            Port { sizes: out.sizes(), dtype: out.dtype },
            inputs.iter().map(Value::sizes).collect(),
        );
        if port.len() > 0 || kernel.checks_indices() {
            self.steps.push(Step {
                kernel,
                arguments,
                out: buffer,
                port,
                name: name.to_owned(),
                input_sizes,
                multiply_adds,
            });
        }
    }

    /// Adds a step whose output is a new tensor, dense in `order`.
    pub fn compute(
        &mut self,
        call: Call<'_>,
        Port { sizes, dtype }: Port,
        order: &[usize],
    ) -> Result<Value> {
        let out = self.allocate(dtype, sizes, order)?;
        self.step(call, &out);
        Ok(out)
    }

    /// Stores a constant, once however often it is used.
    pub fn store(&mut self, bytes: Bytes) -> Slot {
        let known = self.constants.iter().position(|known| **known == *bytes);
        Slot::Constant(known.unwrap_or_else(|| {
            self.constants.push(bytes);
            self.constants.len() - 1
        }))
    }

    /// Constant numbers as an argument, which is absent if there are none.
    pub fn floats(&mut self, values: &[f32]) -> Result<Argument> {
        self.numbers(values, DType::F32)
    }

    /// The same for any type. `F16` stands for `u16`.
    pub fn numbers<T: runtime::PlanElement>(
        &mut self,
        values: &[T],
        dtype: DType,
    ) -> Result<Argument> {
        let slot = if values.is_empty() {
            Slot::Absent
        } else {
            self.store(Bytes::copy_of(bytes_of(values))?)
        };
        Ok(Argument { slot, offset: 0, dtype, form: Form::Slice })
    }

    /// `len` constant numbers, which start as zeros, as `write` leaves them.
    pub fn written(&mut self, len: usize, write: impl FnOnce(&mut [f32])) -> Result<Argument> {
        let mut bytes = Bytes::zeros(len.saturating_mul(size_of::<f32>()))?;
        write(bytemuck::cast_slice_mut(&mut bytes));
        Ok(Argument { slot: self.store(bytes), offset: 0, dtype: DType::F32, form: Form::Slice })
    }

    /// `value` as it lies, with its strides. A constant is stored in `order`, without its repeats.
    pub fn strided(&mut self, value: &Value, order: &[usize]) -> Result<(Argument, Layout)> {
        let (slot, layout) = match &value.home {
            Home::Slot(slot) => (*slot, value.layout),
            Home::Unstored(array) => {
                let Layout { sizes, strides, .. } = value.layout;
                let distinct = sizes
                    .iter()
                    .zip(&*strides)
                    .map(|(&size, &stride)| if stride == 0 { size.min(1) } else { size });
                let compact = array
                    .view(Layout { sizes: distinct.collect(), ..value.layout })
                    .arranged(order)?;
                let layout = Layout::dense(compact.sizes(), order)?.broadcast(sizes)?;
                (self.store(Bytes::of_array(&compact)?), layout)
            }
        };
        let offset = if layout.len() == 0 { 0 } else { layout.offset * value.dtype.size() };
        Ok((Argument { slot, offset, dtype: value.dtype, form: Form::Slice }, layout))
    }

    /// `value` in a buffer of its own, dense in `order`.
    pub fn copied(&mut self, value: &Value, order: &[usize]) -> Result<Value> {
        self.copied_as("copy", value, order)
    }

    /// [`copied`](Self::copied), as a step of this name.
    pub fn copied_as(&mut self, name: &str, value: &Value, order: &[usize]) -> Result<Value> {
        let (argument, layout) = self.strided(value, order)?;
        let gather =
            Gather { from: layout.walk(order), block: layout.len(), start: 0, row: layout.len() };
        let port = Port { sizes: value.sizes(), dtype: value.dtype };
        self.compute(Call::new(name, gather, [argument], std::slice::from_ref(value)), port, order)
    }

    /// `value` dense in `order`, after a copy if it must be.
    pub fn dense(&mut self, value: &Value, order: &[usize]) -> Result<Argument> {
        match self.strided(value, order)? {
            (argument, layout) if layout.is_dense_in(order) => Ok(argument),
            _ => self.copied(value, order).and_then(|copy| self.dense(&copy, order)),
        }
    }

    /// `value`, or a copy of it if it is not dense in `order`.
    pub fn arranged(&mut self, value: &Value, order: &[usize]) -> Result<Value> {
        if value.layout.is_dense_in(order) { Ok(value.clone()) } else { self.copied(value, order) }
    }

    /// `value` as an operand of an elementwise step whose output is dense in `order`.
    pub fn operand(&mut self, value: &Value, order: &[usize]) -> Result<Argument> {
        Ok(match value.layout.is_repeated() && value.layout.len() > 1 {
            true => Argument { form: Form::Repeated, ..self.strided(value, order)?.0 },
            false => Argument { form: Form::Aligned, ..self.dense(value, order)? },
        })
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::{conv, program_of, random, steps};

    #[test]
    fn images_are_converted_once_at_each_end() {
        let program = program_of(&[1, 3, 6, 6], |x| conv(&(conv(&x, 4, 1)?.tanh()? * 2.0)?, 4, 4));
        assert_eq!(steps(&program), ["copy", "pad", "conv", "tanh", "mul", "depthwise", "copy"]);
    }

    #[test]
    fn views_take_no_step() {
        let weight = random(&[6, 2]);
        let program = program_of(&[2, 3, 5], |x| {
            x.narrow(2, 1, 4)?.reshape(&[6, 4])?.transpose(0, 1)?.matmul(&weight)
        });
        assert_eq!(steps(&program), ["linear"]);
    }

    #[test]
    fn a_constant_is_stored_once_and_without_its_repeats() {
        let row = random(&[1, 50]).broadcast(&[40, 50]).unwrap();
        let program = program_of(&[40, 50], |x| (x * &row)?.exp()? * &row);
        assert_eq!(program.constants.iter().map(|bytes| bytes.len()).collect::<Vec<_>>(), [200]);
    }
}
