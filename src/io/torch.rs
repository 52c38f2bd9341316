//! Finding the tensors in a pickle that `torch.save` wrote.
//!
//! A tensor is there as a call of one of `torch._utils`' functions, with a storage, an offset, sizes and strides.

use std::collections::HashMap;
use std::io;

use super::StateDict;
use super::archive::NPZ_MAX_EXPANSION;
use super::fault::{invalid, unsupported};
use super::pickle::{Id, Object, Pickle};
use super::stored::Stored::{self, As};
use super::stored::axes;
use crate::DType;
use crate::tensor::{Array, Layout};

/// Each type's name, and that of its class of storage if it has one.
const TYPES: [(&str, &str, Stored); 15] = [
    ("float32", "FloatStorage", As(DType::F32)),
    ("float64", "DoubleStorage", As(DType::F64)),
    ("float16", "HalfStorage", As(DType::F16)),
    ("bfloat16", "BFloat16Storage", As(DType::BF16)),
    ("int64", "LongStorage", As(DType::I64)),
    ("int32", "IntStorage", As(DType::I32)),
    ("int16", "ShortStorage", As(DType::I16)),
    ("int8", "CharStorage", As(DType::I8)),
    ("uint8", "ByteStorage", As(DType::U8)),
    ("bool", "BoolStorage", As(DType::Bool)),
    ("complex64", "ComplexFloatStorage", As(DType::ComplexF32)),
    ("complex128", "ComplexDoubleStorage", As(DType::ComplexF64)),
    ("uint16", "", Stored::U16),
    ("uint32", "", Stored::U32),
    ("uint64", "", Stored::U64),
];

const MAX_DEPTH: usize = 100;

fn stored(name: &str) -> Option<Stored> {
    TYPES
        .iter()
        .find(|(own, class, _)| !name.is_empty() && [*own, *class].contains(&name))
        .map(|row| row.2)
}

/// The elements of one or more tensors, which lie outside the pickle.
pub struct Storage<'a> {
    pub key: &'a str,
    class: &'a str,
    pub element_size: usize,
    /// Before PyTorch 0.4, a storage could be a part of another.
    offset: usize,
}

impl<'a> Storage<'a> {
    pub fn of(pickle: &'a Pickle, id: Id) -> Option<Self> {
        let Object::Persistent(fields) = pickle.objects[id] else { return None };
        let &[_, class, key, _, _, ref view @ ..] = pickle.items(fields) else { return None };
        let [_, class] = pickle.global(class)?;
        let element_size =
            stored(class).map_or(if class == "QInt32Storage" { 4 } else { 1 }, Stored::size);
        let offset = view
            .first()
            .and_then(|&view| pickle.items(view).get(1))
            .map_or(Some(0), |&at| pickle.size(at))?;
        Some(Self { key: pickle.text(key)?, class, element_size, offset })
    }
}

/// Reads the whole storage of a key, as elements of a type.
type ReadStorage<'a> = dyn FnMut(&str, Stored) -> io::Result<Array> + 'a;

pub fn tensors(pickle: &Pickle, read: &mut ReadStorage<'_>) -> io::Result<StateDict> {
    let mut search = Search {
        pickle,
        read,
        state: StateDict::new(),
        storages: HashMap::new(),
        views: HashMap::new(),
        key: String::new(),
        parents: Vec::new(),
        budget: 64 * pickle.len + 4096,
        expansion: 0,
    };
    search.visit(pickle.root)?;
    match search.state.is_empty() && !matches!(pickle.pairs(pickle.root), []) {
        true => invalid("`torch.save` wrote this, but there is no tensor in it"),
        false => Ok(search.state),
    }
}

/// A storage's key and type, and an offset, sizes and strides in it.
type View<'a> = (&'a str, Stored, Vec<usize>);

struct Search<'a, 'b> {
    pickle: &'a Pickle,
    read: &'a mut ReadStorage<'b>,
    state: StateDict,
    storages: HashMap<(&'a str, Stored), Array>,
    /// The first key of each view of a storage. Later ones are tied to it.
    views: HashMap<View<'a>, String>,
    /// The path to the current object, with a dot after each name.
    key: String,
    parents: Vec<Id>,
    /// The work that is left. Objects that share their children can make endlessly many paths.
    budget: u64,
    /// The bytes by which tensors are larger than their storages, as they are if they repeat elements.
    expansion: u64,
}

impl<'a> Search<'a, '_> {
    fn spend(&mut self, cost: usize) -> io::Result<()> {
        let Some(left) = self.budget.checked_sub(cost as u64) else {
            return invalid("its objects refer to each other too often");
        };
        self.budget = left;
        Ok(())
    }

    fn visit(&mut self, id: Id) -> io::Result<()> {
        if let Some(tensor) = self.tensor(id) {
            let key = self.key.strip_suffix('.').unwrap_or_default().to_owned();
            self.spend(key.len() + 200)?;
            return match tensor {
                Ok((array, view)) => {
                    self.state.add_from_file(&key, Ok(array))?;
                    let first = self.views.entry(view).or_insert_with(|| key.clone());
                    if *first == key {
                        Ok(())
                    } else {
                        self.state.tie(&key, first).map_err(io::Error::other)
                    }
                }
                Err(error) => self.state.add_from_file(&key, Err(error)),
            };
        }
        if self.parents.contains(&id) {
            return Ok(());
        }
        if self.parents.len() == MAX_DEPTH {
            return invalid(format!("its objects are nested over {MAX_DEPTH} deep"));
        }
        let (len, before, sections) = (self.key.len(), self.state.len(), self.state.sections.len());
        self.parents.push(id);
        for (name, child) in self.children(id)? {
            self.spend(name.len())?;
            if let (true, Some(value)) = (len == 0, self.printed(child)) {
                self.spend(value.len())?;
                self.state.metadata_mut().insert(name, value);
                continue;
            }
            self.key.extend([&name, "."]);
            self.visit(child)?;
            self.key.truncate(len);
        }
        self.parents.pop();
        if len > 0 && self.state.len() > before {
            self.spend(len)?;
            self.state.sections.insert(sections, self.key.clone());
        }
        Ok(())
    }

    fn printed(&self, id: Id) -> Option<String> {
        match &self.pickle.objects[id] {
            Object::Bool(value) => Some(value.to_string()),
            Object::Int(value) => Some(value.to_string()),
            Object::Float(value) => Some(format!("{value:?}")),
            Object::Text(value) => Some(value.to_string()),
            _ => None,
        }
    }

    /// What a dict, a list or a `torch.nn.Module` holds, by name.
    fn children(&mut self, id: Id) -> io::Result<Vec<(String, Id)>> {
        let (pickle, mut children) = (self.pickle, Vec::new());
        let (mut pairs, mut left_out): (_, &[Id]) = (pickle.pairs(id).to_vec(), &[]);
        let mut looked_at = pickle.items(id).len();
        if let Object::Call(call) = &pickle.objects[id] {
            if let (Some(["collections", "OrderedDict"]), &[list]) =
                (pickle.global(call.callee), pickle.items(call.arguments))
            {
                // As Python 2 wrote it.
                looked_at += pickle.items(list).len();
                pairs.extend(
                    pickle
                        .items(list)
                        .iter()
                        .filter_map(|&pair| <[Id; 2]>::try_from(pickle.items(pair)).ok()),
                );
            }
            for &[name, value] in call.state.map_or(&[][..], |state| pickle.pairs(state)) {
                self.spend(1 + pickle.pairs(value).len())?;
                match (pickle.text(name), &pickle.objects[value]) {
                    (Some("_parameters" | "_buffers" | "_modules"), _) => {
                        pairs.extend(pickle.pairs(value))
                    }
                    (Some("_non_persistent_buffers_set"), Object::Call(set)) => {
                        left_out = pickle
                            .items(set.arguments)
                            .first()
                            .map_or(&[], |&list| pickle.items(list));
                    }
                    (Some("_non_persistent_buffers_set"), _) => left_out = pickle.items(value),
                    _ => {}
                }
            }
        }
        self.spend(looked_at + pairs.len().saturating_mul(1 + left_out.len()))?;
        for (index, [name, value]) in pairs.into_iter().enumerate() {
            let name = self.printed(name).unwrap_or_else(|| index.to_string());
            self.spend(name.len())?;
            if !left_out.iter().any(|&other| pickle.text(other) == Some(&name)) {
                children.push((name, value));
            }
        }
        let is_container = |&(_, &item): &(usize, &Id)| {
            matches!(pickle.objects[item], Object::Call(_) | Object::Dict(_) | Object::Sequence(_))
        };
        children.extend(
            pickle
                .items(id)
                .iter()
                .enumerate()
                .filter(is_container)
                .map(|(index, &item)| (index.to_string(), item)),
        );
        Ok(children)
    }

    /// `None` if the object is no array of any kind.
    fn tensor(&mut self, id: Id) -> Option<io::Result<(Array, View<'a>)>> {
        let pickle = self.pickle;
        let call = |id: Id| {
            if let Object::Call(call) = &pickle.objects[id] {
                Some((call.callee, call.arguments))
            } else {
                None
            }
        };
        let (mut callee, mut arguments) = call(id)?;
        // A parameter wraps a tensor, and a tensor with attributes wraps the call that makes it.
        for _ in 0..4 {
            (callee, arguments) = match (pickle.global(callee)?, pickle.items(arguments)) {
                (
                    ["torch._utils", "_rebuild_parameter" | "_rebuild_parameter_with_state"],
                    &[data, ..],
                ) => call(data)?,
                (
                    ["torch._tensor", "_rebuild_from_type_v2" | "_rebuild_from_type"],
                    &[inner, _, arguments, ..],
                ) => (inner, arguments),
                (["torch._utils", "_rebuild_tensor" | "_rebuild_tensor_v2"], all) => {
                    return Some(self.view(all, None));
                }
                (["torch._utils", "_rebuild_tensor_v3"], all) => {
                    return Some(self.view(all, all.get(6).copied()));
                }
                ([module, name], _)
                    if module.starts_with("torch") && name.starts_with("_rebuild") =>
                {
                    return Some(unsupported(format!(
                        "it is a sparse, quantized or other special tensor, from `{name:.60}`"
                    )));
                }
                ([module, "_reconstruct" | "_frombuffer"], _) if module.starts_with("numpy") => {
                    return Some(unsupported("it is a NumPy array; in Python, make it a tensor"));
                }
                _ => return None,
            };
        }
        None
    }

    fn view(&mut self, arguments: &[Id], dtype: Option<Id>) -> io::Result<(Array, View<'a>)> {
        let pickle = self.pickle;
        let damaged =
            || io::Error::new(io::ErrorKind::InvalidData, "one of its tensors is damaged");
        let &[storage, offset, sizes, strides, ..] = arguments else { return Err(damaged()) };
        let numbers = |list| {
            // Only their count is checked here.
            axes(pickle.items(list))?;
            pickle
                .items(list)
                .iter()
                .map(|&id| pickle.size(id))
                .collect::<Option<Vec<_>>>()
                .ok_or_else(damaged)
        };
        let (storage, sizes, strides) =
            (Storage::of(pickle, storage).ok_or_else(damaged)?, numbers(sizes)?, numbers(strides)?);
        let offset = pickle.size(offset).and_then(|offset| offset.checked_add(storage.offset));
        let offset = offset.filter(|_| sizes.len() == strides.len()).ok_or_else(damaged)?;
        let name =
            dtype.and_then(|dtype| pickle.global(dtype)).map_or(storage.class, |[_, name]| name);
        let Some(stored) = stored(name) else {
            return unsupported(format!("it holds {name:.60}, which a tensor cannot"));
        };
        // The last argument, after the hooks and any type, flags a lazy conjugate or negation.
        if arguments
            .get(6 + usize::from(dtype.is_some()))
            .is_some_and(|&flags| !pickle.pairs(flags).is_empty())
        {
            return unsupported(
                "it is a lazy view; in Python, call `resolve_conj` and `resolve_neg`",
            );
        }

        self.spend(storage.key.len())?;
        let whole = match self.storages.get(&(storage.key, stored)) {
            Some(whole) => whole.clone(),
            None => (self.read)(storage.key, stored)?,
        };
        self.storages.insert((storage.key, stored), whole.clone());
        let mut layout = Layout::row_major(axes(&sizes)?).map_err(|_| damaged())?;
        layout.offset = whole.layout.offset;
        if layout.len() > 0 {
            let reach = |(size, stride): (&usize, &usize)| (size - 1).saturating_mul(*stride);
            if sizes.iter().zip(&strides).map(reach).fold(offset, usize::saturating_add)
                >= whole.len()
            {
                return Err(damaged());
            }
            self.expansion +=
                (layout.len().saturating_sub(whole.len()) * whole.dtype().size()) as u64;
            if self.expansion > NPZ_MAX_EXPANSION {
                return invalid(format!(
                    "its tensors repeat their elements, by over {NPZ_MAX_EXPANSION} bytes"
                ));
            }
            layout.offset += offset;
            for axis in (0..sizes.len()).filter(|&axis| sizes[axis] > 1) {
                layout.strides[axis] = strides[axis];
            }
        }
        Ok((
            whole.view(layout),
            (storage.key, stored, [&[offset][..], &sizes, &layout.strides].concat()),
        ))
    }
}
