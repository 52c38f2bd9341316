//! A layer in THNN's manner: it owns its output and its gradients, and has a method for each pass.

use shapewise::dynamic::*;
use shapewise::prelude::*;

use crate::common::Result;

/// A weight or a bias, and the sum of its gradients, which is also its momentum.
pub struct Parameter {
    pub values: DynTensor,
    sum: DynTensor,
}

impl Parameter {
    /// A weight of `sizes` and its bias, drawn as PyTorch draws them.
    fn pair(sizes: &[usize], rng: &mut StdRng) -> Result<[Self; 2]> {
        let bound = sizes[1..].iter().map(|&size| size as f32).product::<f32>().sqrt().recip();
        let mut draw = |sizes: &[usize]| -> Result<Self> {
            let values = ((DynTensor::<f32>::rand(sizes, rng)? * (2.0 * bound))? - bound)?;
            Ok(Self { values, sum: DynTensor::zeros(sizes)? })
        };
        Ok([draw(sizes)?, draw(&sizes[..1])?])
    }

    fn step(&mut self, rate: f32) -> Result<()> {
        self.values = (&self.values - (&self.sum * rate)?)?;
        self.sum = (std::mem::take(&mut self.sum) * 0.9)?;
        Ok(())
    }
}

pub enum Kind {
    Conv { kernel: Spatial, padding: Spatial, parameters: [Parameter; 2] },
    MaxPool { size: Spatial, indices: DynTensor<i64> },
    AvgPool { size: Spatial },
    Relu,
    Linear { parameters: [Parameter; 2] },
}

pub struct Layer {
    pub kind: Kind,
    pub output: DynTensor,
    pub grad_input: DynTensor,
}

const NONE: Spatial = Spatial::all(0);
const ONE: Spatial = Spatial::all(1);

impl Layer {
    /// The layer that a line of the configuration describes, for an input like `input`.
    pub fn parse(line: &str, input: &DynTensor, rng: &mut StdRng) -> Result<Self> {
        let mut words = line.split_whitespace();
        let name = words.next().unwrap_or_default();
        let numbers: Vec<usize> = words.map(str::parse).collect::<std::result::Result<_, _>>()?;
        let kind = match (name, numbers.as_slice()) {
            ("conv", &[channels, kernel]) => Kind::Conv {
                kernel: Spatial::all(kernel),
                padding: Spatial::all(kernel / 2),
                parameters: Parameter::pair(&[channels, input.sizes()[1], kernel, kernel], rng)?,
            },
            ("max_pool", &[size]) => {
                Kind::MaxPool { size: Spatial::all(size), indices: DynTensor::default() }
            }
            ("avg_pool", &[size]) => Kind::AvgPool { size: Spatial::all(size) },
            ("relu", []) => Kind::Relu,
            ("linear", &[features]) => Kind::Linear {
                parameters: Parameter::pair(&[features, input.sizes()[1..].iter().product()], rng)?,
            },
            _ => {
                return Err(
                    "expected `conv N K`, `max_pool K`, `avg_pool K`, `relu` or `linear N`".into(),
                );
            }
        };
        Ok(Self { kind, output: DynTensor::default(), grad_input: DynTensor::default() })
    }

    pub fn forward(&mut self, x: &DynTensor) -> Result<&DynTensor> {
        let y = &mut self.output;
        match &mut self.kind {
            Kind::Conv { kernel, padding, parameters: [weight, bias] } => {
                spatial_convolution_update_output(
                    x,
                    y,
                    &weight.values,
                    Some(&bias.values),
                    *kernel,
                    ONE,
                    *padding,
                )?;
            }
            Kind::MaxPool { size, indices } => {
                spatial_max_pooling_update_output(x, y, indices, *size, *size, NONE, false)?;
            }
            Kind::AvgPool { size } => {
                spatial_average_pooling_update_output(x, y, *size, *size, NONE, false, true)?
            }
            Kind::Relu => *y = x.clone().relu()?,
            Kind::Linear { parameters: [weight, bias] } => {
                linear_update_output(&x.flatten_from(1)?, y, &weight.values, Some(&bias.values))?;
            }
        }
        Ok(y)
    }

    /// Takes the input of `forward` and the output's gradient `g`, and gives the input's.
    pub fn backward(&mut self, x: &DynTensor, g: &DynTensor) -> Result<DynTensor> {
        let dx = &mut self.grad_input;
        match &mut self.kind {
            Kind::Conv { kernel, padding, parameters: [weight, bias] } => {
                spatial_convolution_update_grad_input(
                    x,
                    g,
                    dx,
                    &weight.values,
                    *kernel,
                    ONE,
                    *padding,
                )?;
                spatial_convolution_acc_grad_parameters(
                    x,
                    g,
                    &mut weight.sum,
                    Some(&mut bias.sum),
                    *kernel,
                    ONE,
                    *padding,
                    1.0,
                )?;
            }
            Kind::MaxPool { size, indices } => {
                spatial_max_pooling_update_grad_input(
                    x, g, dx, indices, *size, *size, NONE, false,
                )?;
            }
            Kind::AvgPool { size } => {
                spatial_average_pooling_update_grad_input(
                    x, g, dx, *size, *size, NONE, false, true,
                )?;
            }
            Kind::Relu => *dx = (x.gt(0.0)?.cast::<f32>()? * g)?,
            Kind::Linear { parameters: [weight, bias] } => {
                let rows = x.flatten_from(1)?;
                linear_update_grad_input(&rows, g, dx, &weight.values)?;
                linear_acc_grad_parameters(&rows, g, &mut weight.sum, Some(&mut bias.sum), 1.0)?;
            }
        }
        Ok(dx.reshape(x.sizes())?)
    }

    /// One step of SGD with momentum.
    pub fn step(&mut self, rate: f32) -> Result<()> {
        match &mut self.kind {
            Kind::Conv { parameters, .. } | Kind::Linear { parameters } => {
                parameters.iter_mut().try_for_each(|parameter| parameter.step(rate))
            }
            _ => Ok(()),
        }
    }
}
