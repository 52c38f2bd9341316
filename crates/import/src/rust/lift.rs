//! From a graph's nodes to statements. A reshape or a broadcast is written only where a typed op needs it.

use std::collections::{BTreeMap, HashMap, HashSet};

use shapewise::io::StateDict;
use shapewise::plan::import::{Axes, Op, Value};
use shapewise::{DType, DynTensor};

use super::modules::{Field, Module, Statement};
use super::sizes::{Dim, Leaf, Net, Type};
use super::text;
use crate::error::{Fault, Outcome};
use crate::graph::axes;

/// The compiler works out sizes up to this one.
pub const LARGEST: usize = 4096;

/// A tensor of the file of weights.
pub enum Stored {
    /// The first items of a constant, in another shape.
    Part {
        value: Value,
        part: Axes,
        sizes: Vec<usize>,
    },
    Floats(DynTensor),
}

pub struct Lifter<'n> {
    pub net: &'n Net<'n>,
    pub statements: Vec<Statement>,
    /// For each node, a statement with its elements in their order, though perhaps in another shape.
    pub lifted: HashMap<usize, usize>,
    /// For each constant, the statement that has it without its repeats.
    constants: HashMap<usize, usize>,
    /// For a statement and a shape, the one that gives it that.
    reshapes: HashMap<(usize, Vec<Dim>), usize>,
    /// By the key of their field, each with the rest of its own.
    pub weights: HashMap<String, Vec<(String, Stored)>>,
    keys: HashSet<String>,
    /// Those of the layers with weights for which the file has neither a name nor a module.
    pub nameless: Vec<String>,
    /// The paths that have others under them.
    parents: HashSet<String>,
    /// That of the node that is being lifted.
    pub path: String,
}

/// `name` as a key, whose parts are of letters, digits and underscores.
fn plain(name: &str) -> String {
    let parts = name.split(['.', '/']).filter(|own| !own.is_empty());
    Vec::from_iter(parts.map(|own| own.replace(|own: char| !own.is_ascii_alphanumeric(), "_")))
        .join(".")
}

impl<'n> Lifter<'n> {
    pub fn new(net: &'n Net<'n>) -> Self {
        let (statements, lifted, constants, reshapes, weights, keys, nameless, path) =
            Default::default();
        let paths = net.nodes.iter().filter_map(|own| Some(plain(&own.step.as_ref()?.path)));
        let parents = paths
            .flat_map(|path| {
                Vec::from_iter(path.match_indices('.').map(|(end, _)| path[..end].to_owned()))
            })
            .collect();
        Self {
            net,
            statements,
            lifted,
            constants,
            reshapes,
            weights,
            keys,
            nameless,
            parents,
            path,
        }
    }

    pub fn push(&mut self, code: impl Into<String>, inputs: &[usize], ty: &Type) -> usize {
        let (code, inputs, ty, path) =
            (code.into(), inputs.to_vec(), ty.clone(), self.path.clone());
        self.statements.push(Statement {
            code,
            inputs,
            ty,
            path,
            field: None,
            strides: None,
            is_annotated: false,
        });
        self.statements.len() - 1
    }

    /// One whose type is written out, as its code leaves it open.
    pub fn annotated(&mut self, code: impl Into<String>, inputs: &[usize], ty: &Type) -> usize {
        let own = self.push(code, inputs, ty);
        self.statements[own].is_annotated = true;
        own
    }

    /// A call on `DynTensor`s, for what has no typed form that is sure to give `ty`.
    pub fn dynamic(&mut self, call: &str, inputs: &[usize], ty: &Type) -> usize {
        self.annotated(format!("typed({call})"), inputs, ty)
    }

    /// One that would do the same for images of any size.
    pub fn pointwise(&mut self, code: impl Into<String>, inputs: &[usize], ty: &Type) -> usize {
        let own = self.push(code, inputs, ty);
        self.statements[own].strides = ty.dims.get(2..).map(|spatial| vec![1; spatial.len()]);
        own
    }

    /// Gives a statement a field, under the name of its `weight` if that is one of PyTorch's, or else the path of its node.
    pub fn give_field(
        &mut self,
        statement: usize,
        field: Field,
        weight: Option<Value>,
        weights: Vec<(&str, Stored)>,
    ) {
        let name = weight.and_then(|own| self.net.graph.name_of(own)).map(plain);
        let is_lone = weights.first().is_some_and(|(rest, _)| rest.is_empty());
        let named = name.and_then(|own| {
            if is_lone { Some(own) } else { own.strip_suffix(".weight").map(str::to_owned) }
        });
        let is_free = |own: &String| !own.is_empty() && !self.keys.contains(own);
        // The path of a functional op is that of the module around it, which has other things in it.
        let own_path =
            Some(self.path.clone()).filter(|own| !is_lone && !self.parents.contains(own));
        let is_nameless =
            named.is_none() && self.path.is_empty() && !is_lone && !weights.is_empty();
        let key = named
            .filter(is_free)
            .or(own_path.filter(is_free))
            .unwrap_or_else(|| plain(&format!("{}.{}", self.path, field.key)));
        let key = text::free(&key, |own| !is_free(own));
        self.nameless.extend(is_nameless.then(|| key.clone()));
        self.keys.insert(key.clone());
        self.weights.insert(
            key.clone(),
            weights.into_iter().map(|(rest, own)| (rest.to_owned(), own)).collect(),
        );
        self.statements[statement].path.clone_from(&key);
        self.statements[statement].field = Some(Field { key, ..field });
    }

    /// The constant at `at` without its repeats, and without axes of size 1 before the others if it is to be `short`.
    fn constant(&mut self, at: usize, short: bool) -> Outcome<usize> {
        let (node, graph) = (&self.net.nodes[at], &self.net.graph);
        let part = graph.distinct_sizes(node.value).expect("it is a constant");
        let dims = part
            .iter()
            .zip(&node.ty.dims)
            .map(|(&size, &dim)| if size == 1 { Dim::of(1) } else { dim });
        let ty = Type {
            dims: dims.skip_while(|&own| short && own == Dim::of(1)).collect(),
            ..node.ty.clone()
        };
        let (dtype, shape) = (ty.dtype, text::shape_value(&ty.dims));
        Ok(match node.leaf {
            Some(Leaf::Number(number)) => self.annotated(
                format!(
                    "Tensor::full_shaped({}, {})",
                    text::shape_value(&node.ty.dims),
                    text::literal(number, dtype)
                ),
                &[],
                &node.ty,
            ),
            Some(Leaf::Size(size)) => self.annotated(
                format!("Tensor::full_shaped({shape}, {})", text::size_as(size, dtype)),
                &[],
                &ty,
            ),
            Some(Leaf::Positions) => {
                self.annotated(format!("Tensor::from_fn_shaped({shape}, |at| at as i64)"), &[], &ty)
            }
            _ => {
                // Exporters have names of their own for what they have computed, such as masks.
                let is_own = |name: &str| {
                    !name.starts_with("val_") && !name.contains("::") && !name.starts_with('/')
                };
                // Rows of a table, such as that of positions, are learnt as the table was.
                let sources = std::iter::successors(Some(node.value), |&own| {
                    graph
                        .step(own)
                        .filter(|own| {
                            matches!(
                                own.op,
                                Op::IndexSelect { .. }
                                    | Op::Narrow { .. }
                                    | Op::Reshape { .. }
                                    | Op::Broadcast { .. }
                            )
                        })
                        .map(|own| own.inputs[0])
                });
                let weight = sources
                    .into_iter()
                    .find(|&own| dtype.is_float() && graph.name_of(own).is_some_and(is_own));
                let is_parameter = weight.is_some();
                let (kind, code) =
                    if is_parameter { ("Param", "#.clone()") } else { ("Buffer", "#.get()") };
                let sizes = Vec::from_iter(ty.dims.iter().map(|own| own.factor));
                let element =
                    if dtype == DType::F32 { String::new() } else { format!(", {dtype}") };
                let field = Field {
                    attribute: format!("init = {kind}::new(Tensor::zeros())"),
                    ..Field::new(
                        "constant",
                        format!("{kind}<s![{}]{element}>", text::list(&sizes)),
                        &[],
                    )
                };
                let own = self.push(code, &[], &ty);
                self.give_field(
                    own,
                    field,
                    weight,
                    vec![("", Stored::Part { value: node.value, part, sizes })],
                );
                own
            }
        })
    }

    /// The node at `at`, in whichever shape it has been computed.
    pub fn loose(&mut self, at: usize) -> Outcome<usize> {
        let node = &self.net.nodes[at];
        if let Some(&known) = self.lifted.get(&at) {
            return Ok(known);
        }
        let own = match self.net.op(at) {
            Some(Op::Reshape { .. }) => self.loose(node.inputs[0])?,
            None | Some(Op::Broadcast { .. }) => {
                let thin = self.thin(at)?;
                match self.statements[thin].ty == node.ty {
                    true => thin,
                    false => self.push(
                        format!("@0.broadcast_to({})", text::shape_value(&node.ty.dims)),
                        &[thin],
                        &node.ty,
                    ),
                }
            }
            Some(_) => return Err(Fault::Consequence),
        };
        Ok(*self.lifted.entry(at).or_insert(own))
    }

    /// The node at `at`, in a shape that broadcasts to its own.
    pub fn thin(&mut self, at: usize) -> Outcome<usize> {
        let (source, node) = (self.net.thin(at), &self.net.nodes[self.net.thin(at)]);
        if node.step.is_some() || node.leaf == Some(Leaf::Input) {
            return self.exact(source);
        }
        if let Some(&known) = self.constants.get(&source) {
            return Ok(known);
        }
        let own = self.constant(source, self.net.graph.name_of(node.value).is_none())?;
        Ok(*self.constants.entry(source).or_insert(own))
    }

    /// The node at `at`, in its own shape.
    pub fn exact(&mut self, at: usize) -> Outcome<usize> {
        self.loose(at).map(|own| self.reshaped(own, &self.net.nodes[at].ty.dims))
    }

    pub fn reshaped(&mut self, statement: usize, dims: &[Dim]) -> usize {
        let Statement { code, inputs, ty, .. } = self.statements[statement].clone();
        if ty.dims == dims {
            return statement;
        }
        if let Some(&known) = self.reshapes.get(&(statement, dims.to_vec())) {
            return known;
        }
        let (from, ty) = (&ty.dims, &Type { dims: dims.to_vec(), ..ty });
        let lacks = |long: &[Dim], short: &[Dim]| {
            (0..long.len()).find(|&at| {
                long[at] == Dim::of(1) && [&long[..at], &long[at + 1..]].concat() == short
            })
        };
        // `reshape!` keeps named axes where they are.
        let named = |dims: &[Dim]| {
            let end = dims.iter().rposition(|own| own.names != 0).map_or(0, |last| last + 1);
            Vec::from_iter(dims[..end].iter().copied().filter(|&own| own != Dim::of(1)))
        };
        let is_merged = matches!((&**from, dims), ([batch @ .., heads, width], [same @ .., all]) if batch == same && [heads, width, all].iter().all(|own| own.number().is_some_and(|own| own <= LARGEST)));
        let own = if is_merged
            && code
                == format!("@0.transpose::<{}, {}>()", from.len().wrapping_sub(3), from.len() - 2)
        {
            self.push("@0.merge_heads()", &inputs, ty)
        } else if let Some(axis) = lacks(dims, from) {
            self.push(format!("@0.unsqueeze::<{axis}>()"), &[statement], ty)
        } else if let Some(axis) = lacks(from, dims) {
            self.push(format!("@0.squeeze::<{axis}>()"), &[statement], ty)
        } else if named(from) == named(dims) && !dims.iter().any(|own| own.is_dyn()) {
            self.push(format!("reshape!(@0, {})", text::shape(dims)), &[statement], ty)
        } else {
            self.dynamic(
                &format!(
                    "@0.as_dyn().reshape(&[{}])",
                    text::list(dims.iter().map(|&own| text::size(own)))
                ),
                &[statement],
                ty,
            )
        };
        self.reshapes.insert((statement, dims.to_vec()), own);
        own
    }

    pub fn lift(&mut self, at: usize) -> Outcome<()> {
        let node = &self.net.nodes[at];
        let own = match &node.step {
            None if node.leaf == Some(Leaf::Input) => self.push("", &[], &node.ty),
            Some(step) if !matches!(step.op, Op::Reshape { .. } | Op::Broadcast { .. }) => {
                self.path = plain(&step.path);
                match self.layer(at)? {
                    Some(own) => own,
                    None => self.op(at)?,
                }
            }
            _ => return Ok(()),
        };
        self.lifted.insert(at, own);
        Ok(())
    }

    /// The whole model as one module, and its weights.
    pub fn finish(mut self) -> Outcome<(Module, StateDict)> {
        self.path.clear();
        let net = self.net;
        let outputs: Vec<_> =
            net.outputs.iter().map(|&(_, at)| self.exact(at)).collect::<Outcome<_>>()?;
        let inputs = Vec::from_iter(net.inputs.iter().map(|(_, at)| self.lifted[at]));
        let (mut needed, mut body, mut weights) =
            (HashSet::<_>::from_iter(outputs.iter().copied()), BTreeMap::new(), StateDict::new());
        let types = Vec::from_iter(
            inputs.iter().chain(&outputs).map(|&own| self.statements[own].ty.clone()),
        );
        for (id, statement) in
            self.statements.into_iter().enumerate().rev().filter(|(id, _)| !inputs.contains(id))
        {
            if !needed.contains(&id) {
                continue;
            }
            needed.extend(&statement.inputs);
            let key = statement.field.as_ref().map_or("", |field| &field.key);
            for (rest, stored) in self.weights.remove(key).unwrap_or_default() {
                let key = if rest.is_empty() { key.to_owned() } else { format!("{key}.{rest}") };
                match stored {
                    Stored::Part { value, part, sizes } => {
                        net.graph.store(value, part, axes(&sizes)?, &mut weights, &key)?
                    }
                    Stored::Floats(tensor) => weights.insert(key, tensor),
                }
            }
            body.insert(id, statement);
        }
        Ok((
            Module {
                path: String::new(),
                inputs: inputs.into_iter().zip(types).collect(),
                body,
                outputs,
            },
            weights,
        ))
    }
}
