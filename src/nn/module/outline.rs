//! A model as a table.

use std::fmt::{self, Display};

use super::visit::{Entry, visit};
use crate::nn::Module;
use crate::table::table;

/// A model's layers and their parameters. It prints as a table.
///
/// ```
/// use shapewise::prelude::*;
///
/// let model = <(Linear<4, 8>, Relu)>::init(&mut StdRng::seed_from_u64(0));
/// let table = "\
/// layer  type    parameters               count  trainable
/// 0      Linear  weight [8, 4], bias [8]     40         40
/// 1      Relu
/// total                                      40         40";
/// assert_eq!(model.summary().to_string(), table);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ModelSummary {
    /// Each layer and container, in the order of the fields. The model itself is one if it has parameters of its own.
    pub layers: Vec<LayerSummary>,
}

/// One row of a [`ModelSummary`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct LayerSummary {
    /// What the keys of its parameters start with.
    pub path: String,
    /// Its [`type_name`](Module::type_name).
    pub type_name: &'static str,
    /// The name and shape of each parameter, without those of the layers in it.
    pub parameters: Vec<(String, Vec<usize>)>,
    /// How many numbers those hold.
    pub parameter_count: usize,
    /// How many of them are not frozen.
    pub trainable: usize,
}

impl ModelSummary {
    pub(crate) fn of(model: &(impl Module + ?Sized)) -> Self {
        let mut layers =
            vec![LayerSummary { type_name: model.type_name(), ..LayerSummary::default() }];
        visit(model, |key, entry| match entry {
            Entry::Child(child) => layers.push(LayerSummary {
                path: key.to_owned(),
                type_name: child.type_name(),
                ..LayerSummary::default()
            }),
            Entry::Param(param, _) => {
                let within =
                    |layer: &LayerSummary| key.strip_prefix(&layer.path)?.strip_prefix('.');
                let (index, name) = layers
                    .iter()
                    .enumerate()
                    .rev()
                    .find_map(|(index, layer)| Some((index, within(layer)?)))
                    .unwrap_or((0, key));
                let layer = &mut layers[index];
                layer.parameters.push((name.to_owned(), param.sizes().to_vec()));
                layer.parameter_count += param.array.len();
                layer.trainable += if param.is_tracked() { param.array.len() } else { 0 };
            }
            _ => {}
        });
        layers.drain(..usize::from(layers[0].parameters.is_empty()));
        Self { layers }
    }
}

impl Display for ModelSummary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rows =
            vec![["layer", "type", "parameters", "count", "trainable"].map(str::to_owned)];
        for layer in &self.layers {
            let shapes: Vec<_> =
                layer.parameters.iter().map(|(name, shape)| format!("{name} {shape:?}")).collect();
            let [count, trainable] = [layer.parameter_count, layer.trainable]
                .map(|count| if shapes.is_empty() { String::new() } else { count.to_string() });
            rows.push([
                layer.path.clone(),
                layer.type_name.to_owned(),
                shapes.join(", "),
                count,
                trainable,
            ]);
        }
        let total = |count: fn(&LayerSummary) -> usize| {
            self.layers.iter().map(count).sum::<usize>().to_string()
        };
        rows.push([
            "total".to_owned(),
            String::new(),
            String::new(),
            total(|layer| layer.parameter_count),
            total(|layer| layer.trainable),
        ]);

        f.write_str(&table(&rows, 3))
    }
}
