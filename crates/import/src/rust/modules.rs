//! Gathers statements into the modules that their paths name.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::sizes::Type;

/// A field of a struct. In its type and its bounds, `~0` is the first of its sizes.
#[derive(Clone, Default)]
pub struct Field {
    /// Its path from the model.
    pub key: String,
    /// What it is called if its key has only a number.
    pub kind: String,
    pub ty: String,
    pub sizes: Vec<usize>,
    /// What goes in `#[module(..)]`.
    pub attribute: String,
    /// What a `Forward` needs if those sizes are generic.
    pub bounds: Vec<String>,
    /// The place among the modules of the one that it is.
    pub module: Option<usize>,
}

impl Field {
    pub fn new(kind: &str, ty: String, sizes: &[usize]) -> Self {
        Self {
            key: kind.to_owned(),
            kind: kind.to_owned(),
            ty,
            sizes: sizes.to_vec(),
            ..Self::default()
        }
    }
}

#[derive(Clone)]
pub struct Statement {
    /// An expression. Its first input is `$0` where it is consumed, `%0` where it is borrowed, `@0` where it is only looked at and `^0` where it is
    /// always cloned. `#` is its field, and `?0` the size of the first named dim.
    pub code: String,
    /// The numbers of other statements, or of the model's inputs.
    pub inputs: Vec<usize>,
    pub ty: Type,
    pub path: String,
    pub field: Option<Field>,
    /// If it works on images of any size: what it divides each spatial axis by, or 0 if it leaves one pixel.
    pub strides: Option<Vec<usize>>,
    pub is_annotated: bool,
}

impl Statement {
    /// A bit for each named dim that it needs.
    fn names(&self) -> u8 {
        self.ty.dims.iter().fold(0, |all, own| all | own.names)
            | (0..4)
                .filter(|bit| self.code.contains(&format!("?{bit}")))
                .fold(0, |all, bit| all | 1 << bit)
    }
}

pub struct Module {
    pub path: String,
    pub inputs: Vec<(usize, Type)>,
    /// By their numbers, each of which is above those of its inputs.
    pub body: BTreeMap<usize, Statement>,
    pub outputs: Vec<usize>,
}

/// `path` from the module `prefix`, if it is inside that.
pub fn within<'a>(path: &'a str, prefix: &str) -> Option<&'a str> {
    match path.strip_prefix(prefix)? {
        rest if prefix.is_empty() || rest.is_empty() => Some(rest),
        rest => rest.strip_prefix('.'),
    }
}

/// A module has one output, so what else is read from outside, such as a mask that all layers share, is left outside.
fn members(root: &Module, path: &str) -> Option<BTreeSet<usize>> {
    let mut group = BTreeSet::from_iter(
        root.body.iter().filter(|(_, own)| within(&own.path, path).is_some()).map(|(&id, _)| id),
    );
    let outside = root
        .body
        .iter()
        .filter(|(id, _)| !group.contains(id))
        .flat_map(|(_, own)| &own.inputs)
        .chain(&root.outputs);
    let mut escaping = BTreeSet::from_iter(outside.copied().filter(|id| group.contains(id)));
    let output = escaping.pop_last()?;
    while let Some(id) = escaping.pop_last() {
        if group.remove(&id) {
            root.body[&id].field.is_none().then_some(())?;
            escaping.extend(&root.body[&id].inputs);
        }
    }
    let keys = Vec::from_iter(group.iter().filter_map(|id| root.body[id].field.as_ref()));
    let has_weights = keys.iter().any(|field| field.kind != "pool");
    (group.last() == Some(&output)
        && group.len() > 1
        && has_weights
        && keys.iter().all(|field| field.key != path))
    .then_some(group)
}

/// The modules of `root`, each after those that it holds. The last is `root` itself.
pub fn nest(mut root: Module) -> Vec<Module> {
    let prefixes = |path: &str| {
        Vec::from_iter(
            path.match_indices('.')
                .map(|(at, _)| at)
                .chain([path.len()])
                .map(|end| path[..end].to_owned()),
        )
    };
    let paths = BTreeSet::from_iter(
        root.body.values().flat_map(|own| prefixes(&own.path)).filter(|own| !own.is_empty()),
    );
    let mut types: HashMap<_, _> = root.inputs.iter().cloned().collect();
    types.extend(root.body.iter().map(|(&id, own)| (id, own.ty.clone())));
    let mut modules = Vec::new();
    for path in paths.into_iter().rev() {
        let Some(group) = members(&root, &path).filter(|group| group.len() < root.body.len())
        else {
            continue;
        };
        let mut inputs = Vec::new();
        for &id in group.iter().flat_map(|id| &root.body[id].inputs) {
            inputs.extend((!group.contains(&id) && !inputs.contains(&id)).then_some(id));
        }
        // What the module works on comes first.
        inputs.sort_by_key(|id| types[id] != types[group.last().expect("it has an output")]);
        let known = inputs
            .iter()
            .flat_map(|id| &types[id].dims)
            .filter(|own| !own.is_dyn())
            .fold(0, |all, own| all | own.names);
        if !(1..=4).contains(&inputs.len())
            || group.iter().any(|id| root.body[id].names() & !known != 0)
        {
            continue;
        }
        let (output, body) = (
            *group.last().expect("it has an output"),
            group.iter().filter_map(|id| root.body.remove_entry(id)).collect(),
        );
        // What was left outside belongs to no module around this one either.
        root.body
            .values_mut()
            .filter(|own| within(&own.path, &path).is_some())
            .for_each(|own| own.path.clear());
        let operands = Vec::from_iter((0..inputs.len()).map(|at| format!("${at}"))).join(", ");
        let code = if inputs.len() == 1 {
            "#.forward($0)".to_owned()
        } else {
            format!("#.forward(({operands}))")
        };
        let field = Some(Field {
            key: path.clone(),
            module: Some(modules.len()),
            ..Field::new("block", String::new(), &[])
        });
        let call = Statement {
            code,
            inputs: inputs.clone(),
            ty: types[&output].clone(),
            path: path.clone(),
            field,
            strides: None,
            is_annotated: false,
        };
        root.body.insert(output, call);
        modules.push(Module {
            path,
            inputs: inputs.into_iter().map(|id| (id, types[&id].clone())).collect(),
            body,
            outputs: vec![output],
        });
    }
    modules.push(root);
    modules
}
