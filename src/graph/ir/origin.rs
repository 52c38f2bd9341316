//! What a node stands for in the model. Passes carry it along, for summaries, errors and choosing layers.

/// The most items in each of an origin's lists.
const MOST: usize = 16;

#[derive(Clone, Debug, Default)]
pub struct Origin {
    /// The names of the model's ops. It has none if quantization added the node.
    pub ops: Vec<String>,
    /// The paths of the layers whose parameters it uses, if the plan has been told them.
    pub paths: Vec<String>,
    /// The [fingerprints](crate::tensor::Array::fingerprint) of those parameters. Files do not keep them.
    pub parameters: Vec<u64>,
    /// Whether the model wants it to stay in `f32`.
    pub is_float: bool,
}

impl Origin {
    pub fn of(op: &str) -> Self {
        Self { ops: vec![op.to_owned()], ..Self::default() }
    }

    /// The same under another name.
    pub fn named(&self, op: &str) -> Self {
        Self { ops: vec![op.to_owned()], ..self.clone() }
    }

    /// That of a node which does the work of both.
    pub fn joined(&self, other: &Self) -> Self {
        fn both<T: Clone>(first: &[T], second: &[T]) -> Vec<T> {
            first.iter().chain(second).take(MOST).cloned().collect()
        }
        Self {
            ops: both(&self.ops, &other.ops),
            paths: both(&self.paths, &other.paths),
            parameters: both(&self.parameters, &other.parameters),
            is_float: self.is_float || other.is_float,
        }
    }
}
