//! Goes through a model's nodes in their order, into subgraphs and functions, and builds its graph.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::ops::Deref;
use std::path::PathBuf;
use std::rc::Rc;

use shapewise::DType;
use shapewise::plan::import::Value;

use super::Model;
use super::builder::Builder;
use super::node::Node;
use super::protobuf::Message;
use super::schema::{
    attribute, function, graph, look_up, model, node, opset, port_names, tensor, text,
};
use super::{custom, ops};
use crate::error::{Fault, Faults, Outcome, damaged, need, unsupported};
use crate::file::LIMIT_PER_BYTE;

/// The newest opset of each domain whose ops are known to mean what they do here.
const NEWEST: [(&str, i64); 3] = [("", 29), ("ai.onnx.ml", 5), ("com.microsoft", 1)];
/// Of subgraphs and functions in each other.
const DEEPEST: usize = 32;
/// What an operand or an attribute costs at the least. Loops and functions repeat nodes, so the file's size does not bound those.
const OPERAND_BYTES: usize = 128;

/// A value that has a name in the model.
#[derive(Clone, Copy)]
pub struct Tensor {
    pub value: Value,
    /// The model's type for it. A plan computes `f16` and `bf16` in `f32`.
    pub dtype: DType,
    /// A bit for each of the model's inputs that it is computed from.
    pub inputs: u128,
}

impl From<Value> for Tensor {
    fn from(value: Value) -> Self {
        Self { value, dtype: value.dtype, inputs: 0 }
    }
}

/// What a function has of its own, and its subgraphs share.
#[derive(Default)]
pub struct Function<'a> {
    opsets: HashMap<&'a [u8], i64>,
    pub attributes: HashMap<&'a [u8], Message<'a>>,
}

/// The names that a node can read. One whose node has a fault holds that.
pub struct Scope<'s, 'a> {
    pub tensors: HashMap<&'a [u8], Outcome<Tensor>>,
    outer: Option<&'s Self>,
    pub function: Rc<Function<'a>>,
    depth: usize,
}

impl<'s, 'a> Scope<'s, 'a> {
    pub fn new(function: Function<'a>, depth: usize) -> Self {
        Self { tensors: HashMap::new(), outer: None, function: Rc::new(function), depth }
    }

    pub fn get(&self, name: &[u8]) -> Outcome<Tensor> {
        match (self.tensors.get(name), self.outer) {
            (Some(known), _) => known.clone(),
            (None, Some(outer)) => outer.get(name),
            (None, None) => {
                damaged(format!("{:?} is read, but no node before that computes it", text(name)))
            }
        }
    }
}

fn domain(name: &[u8]) -> &[u8] {
    if name == b"ai.onnx" { b"" } else { name }
}

impl<'a> Function<'a> {
    pub fn new(proto: Message<'a>, field: u64) -> Outcome<Self> {
        let entry = |own: Outcome<Message<'a>>| {
            own.map(|own| (domain(own.string(opset::DOMAIN)), own.int(opset::VERSION).unwrap_or(0)))
        };
        Ok(Self {
            opsets: proto.messages(field).map(entry).collect::<Outcome<_>>()?,
            ..Self::default()
        })
    }
}

pub struct Converter<'a> {
    pub model: &'a Model,
    pub builder: Builder,
    /// By domain, name and overload.
    functions: HashMap<[&'a [u8]; 3], Message<'a>>,
    pub faults: RefCell<Faults>,
    /// The model's inputs that some node needed to be constants.
    pub deciding: Cell<u128>,
    /// The other files whose sizes the limit allows for.
    pub credited: RefCell<HashSet<PathBuf>>,
}

impl Deref for Converter<'_> {
    type Target = Builder;

    fn deref(&self) -> &Builder {
        &self.builder
    }
}

/// The path of the module that a node was exported from, as in PyTorch's `named_modules`.
fn module_path(proto: Message<'_>) -> String {
    if let Some(scopes) = look_up(proto, node::METADATA, "pkg.torch.onnx.name_scopes") {
        // Such as `['', 'layer1', 'layer1.0', 'add']`.
        return text(scopes).rsplit('\'').nth(3).unwrap_or_default().to_owned();
    }
    // Such as `/layer1/layer1.0/conv1/Conv`, where an item of a list repeats the list's name.
    let (name, mut path, mut last) = (text(proto.string(node::NAME)), String::new(), "");
    let scopes = name.rsplit_once('/').map_or("", |(scopes, _)| scopes);
    for scope in scopes.split('/').filter(|own| !own.is_empty()) {
        path += ".";
        path += scope.strip_prefix(last).and_then(|rest| rest.strip_prefix('.')).unwrap_or(scope);
        last = scope;
    }
    path.trim_start_matches('.').to_owned()
}

impl Model {
    /// The class of each module, by its path, where the exporter has written it.
    pub(crate) fn classes(&self) -> HashMap<String, String> {
        let nodes = Message::new(&self.bytes)
            .and_then(|own| own.message(model::GRAPH))
            .unwrap_or_default()
            .messages(graph::NODES);
        let items = |proto, key| {
            Vec::from_iter(
                text(look_up(proto, node::METADATA, key).unwrap_or_default())
                    .split('\'')
                    .skip(1)
                    .step_by(2)
                    .map(str::to_owned),
            )
        };
        let pairs = nodes.flatten().flat_map(|own| {
            items(own, "pkg.torch.onnx.name_scopes")
                .into_iter()
                .zip(items(own, "pkg.torch.onnx.class_hierarchy"))
        });
        pairs
            .map(|(path, class)| (path, class.rsplit('.').next().unwrap_or_default().to_owned()))
            .collect()
    }
}

impl<'a> Converter<'a> {
    pub fn new(own: &'a Model, proto: Message<'a>) -> Outcome<Self> {
        let entry = |own: Outcome<Message<'a>>| {
            own.map(|own| {
                (
                    [
                        domain(own.string(function::DOMAIN)),
                        own.string(function::NAME),
                        own.string(function::OVERLOAD),
                    ],
                    own,
                )
            })
        };
        let functions = proto.messages(model::FUNCTIONS).map(entry).collect::<Outcome<_>>()?;
        let (faults, deciding, credited) = Default::default();
        Ok(Self {
            model: own,
            builder: Builder::new(own.limit()),
            functions,
            faults,
            deciding,
            credited,
        })
    }

    /// Raises the default limit for another file of `size` bytes.
    pub fn allow_for(&self, size: u64) {
        if self.model.limit.is_none() {
            self.graph().raise_limit(
                usize::try_from(size).unwrap_or(usize::MAX).saturating_mul(LIMIT_PER_BYTE),
            );
        }
    }

    /// Gives `scope` the weights of the graph `proto`. One of a type that is not supported is a fault of the nodes that read it.
    pub fn initializers(&self, proto: Message<'a>, scope: &mut Scope<'_, 'a>) -> Outcome<()> {
        if proto.has(graph::SPARSE_INITIALIZERS) {
            return Err(Fault::Refused(
                "it has sparse weights, which are not supported".to_owned(),
            ));
        }
        for own in proto.messages(graph::INITIALIZERS) {
            let (own, ()) = (own?, self.graph().spend(OPERAND_BYTES)?);
            let (name, stored) = match self.stored(own) {
                stored @ (Ok(_) | Err(Fault::Unsupported(_))) => (own.string(tensor::NAME), stored),
                Err(fatal) => return Err(fatal),
            };
            if let Ok(stored) = stored {
                self.graph().name(stored.value, &text(name));
            }
            if scope.tensors.insert(name, stored).is_some() {
                return damaged(format!("it has two weights named {:?}", text(name)));
            }
        }
        Ok(())
    }

    /// The outputs of a subgraph, which can also read what is in the `outer` scope.
    pub fn subgraph(
        &self,
        proto: Message<'a>,
        outer: &Scope<'_, 'a>,
        inputs: &[Tensor],
    ) -> Outcome<Vec<Tensor>> {
        self.graph().spend(OPERAND_BYTES + proto.len())?;
        let (function, depth) = (Rc::clone(&outer.function), outer.depth + 1);
        let mut scope = Scope { tensors: HashMap::new(), outer: Some(outer), function, depth };
        self.initializers(proto, &mut scope)?;
        let own = port_names(proto, graph::INPUTS)?;
        need(own.len() == inputs.len(), "its subgraph takes another number of inputs")?;
        scope.tensors.extend(own.into_iter().zip(inputs.iter().copied().map(Ok)));
        self.nodes(proto, graph::NODES, &mut scope)?;
        port_names(proto, graph::OUTPUTS)?.into_iter().map(|name| scope.get(name)).collect()
    }

    fn call(&self, proto: Message<'a>, node: &Node<'_, 'a>) -> Outcome<Vec<Tensor>> {
        self.graph().spend(proto.len())?;
        let mut own = Function::new(proto, function::OPSETS)?;
        for default in proto.messages(function::DEFAULTS) {
            let default = default?;
            own.attributes.insert(default.string(attribute::NAME), default);
        }
        own.attributes.extend(node.all_attributes());
        let mut scope = Scope::new(own, node.scope.depth + 1);
        for (index, name) in proto.strings(function::INPUTS).enumerate() {
            scope.tensors.insert(name, node.tensor(index).ok_or(Fault::LeftOut));
        }
        self.nodes(proto, function::NODES, &mut scope)?;
        proto.strings(function::OUTPUTS).map(|name| scope.get(name)).collect()
    }

    pub fn nodes(&self, proto: Message<'a>, field: u64, scope: &mut Scope<'_, 'a>) -> Outcome<()> {
        if scope.depth > DEEPEST {
            return Err(Fault::Refused(format!(
                "its subgraphs or functions are nested more than {DEEPEST} deep"
            )));
        }
        for own in proto.messages(field) {
            let own = own?;
            let parts: usize = [node::INPUTS, node::OUTPUTS, node::ATTRIBUTES]
                .map(|field| own.strings(field).count())
                .iter()
                .sum();
            let (own_domain, op) = (domain(own.string(node::DOMAIN)), text(own.string(node::OP)));
            self.graph().spend((parts + 1).saturating_mul(OPERAND_BYTES))?;
            let op = if own_domain.is_empty() {
                op.into_owned()
            } else {
                format!("{}.{op}", text(own_domain))
            };
            let outputs = match self.node(own, &op, scope) {
                Ok(outputs) => outputs,
                Err(fault) => {
                    let name = own
                        .strings(node::NAME)
                        .chain(own.strings(node::OUTPUTS))
                        .find(|name| !name.is_empty());
                    self.faults.borrow_mut().note(
                        &op,
                        &text(name.unwrap_or_default()),
                        Err(fault),
                    )?;
                    Vec::new()
                }
            };
            for (index, name) in
                own.strings(node::OUTPUTS).enumerate().filter(|(_, name)| !name.is_empty())
            {
                if scope
                    .tensors
                    .insert(name, outputs.get(index).copied().ok_or(Fault::Consequence))
                    .is_some()
                {
                    return damaged(format!("it computes {:?} twice", text(name)));
                }
            }
        }
        Ok(())
    }

    fn node(&self, proto: Message<'a>, op: &str, scope: &Scope<'_, 'a>) -> Outcome<Vec<Tensor>> {
        let key = [
            domain(proto.string(node::DOMAIN)),
            proto.string(node::OP),
            proto.string(node::OVERLOAD),
        ];
        let custom = self
            .model
            .ops
            .get(op)
            .or_else(|| self.model.ops.get(&*text(key[1])).filter(|_| !key[0].is_empty()));
        let (function, builtin) = (self.functions.get(&key), ops::find(op));
        if custom.is_none() && function.is_none() && builtin.is_none() {
            return unsupported("this op is not supported");
        }
        let opset = scope.function.opsets.get(key[0]).copied();
        let node = Node::new(self, proto, scope, opset.unwrap_or(0))?;
        let path = module_path(proto);
        self.graph().spend(8 * (path.len() + op.len()))?;
        self.graph().set_origin(&ops::step_name(&text(key[1])), &path);
        let outputs = match (custom, function, builtin) {
            (Some(custom), ..) => node.typed(custom::convert(custom, &node)?),
            (_, Some(&function), _) => self.call(function, &node)?,
            (.., builtin) => {
                let Some(opset) = opset else {
                    return damaged(format!("it names no opset for {op}"));
                };
                if let Some((_, newest)) =
                    NEWEST.iter().find(|(own, newest)| own.as_bytes() == key[0] && opset > *newest)
                {
                    return unsupported(format!(
                        "opset {opset} is newer than {newest}, the last that is known"
                    ));
                }
                builtin.expect("one of the three is there").run(&node)?
            }
        };
        node.finish(outputs)
    }
}
