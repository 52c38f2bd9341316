//! Tensors in serde's formats: a struct of the `shape`, and the `data` in row-major order.

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{DynTensor, Element, Shape, Tensor};

#[derive(Serialize, Deserialize)]
#[serde(rename = "Tensor", deny_unknown_fields)]
struct Fields<Sizes, Data> {
    shape: Sizes,
    data: Data,
}

struct Data<'a, E>(&'a DynTensor<E>);

impl<E: Element + Serialize> Serialize for Data<'_, E> {
    fn serialize<W: Serializer>(&self, serializer: W) -> Result<W::Ok, W::Error> {
        serializer.collect_seq(self.0)
    }
}

impl<E: Element + Serialize> Serialize for DynTensor<E> {
    fn serialize<W: Serializer>(&self, serializer: W) -> Result<W::Ok, W::Error> {
        Fields { shape: self.sizes(), data: Data(self) }.serialize(serializer)
    }
}

impl<S, E: Element + Serialize> Serialize for Tensor<S, E> {
    fn serialize<W: Serializer>(&self, serializer: W) -> Result<W::Ok, W::Error> {
        self.as_dyn().serialize(serializer)
    }
}

impl<'de, E: Element + Deserialize<'de>> Deserialize<'de> for DynTensor<E> {
    fn deserialize<R: Deserializer<'de>>(deserializer: R) -> Result<Self, R::Error> {
        let Fields::<Vec<usize>, _> { shape, data } = Fields::deserialize(deserializer)?;
        Self::from_vec(&shape, data).map_err(R::Error::custom)
    }
}

/// It fails unless the shape is an `S`.
impl<'de, S: Shape, E: Element + Deserialize<'de>> Deserialize<'de> for Tensor<S, E> {
    fn deserialize<R: Deserializer<'de>>(deserializer: R) -> Result<Self, R::Error> {
        DynTensor::deserialize(deserializer)?.typed().map_err(R::Error::custom)
    }
}
