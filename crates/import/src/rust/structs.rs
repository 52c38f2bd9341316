//! Gives each module a type. Those that do the same share one, which is generic over their sizes if it can be.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::modules::{Field, Module, Statement, within};
use super::sizes::{Dim, Type};
use super::text;

/// A struct and its `Forward`, with the sizes of one of its modules.
pub struct Struct {
    pub name: String,
    /// The paths of the modules that have this type.
    pub paths: Vec<String>,
    /// Its fields' types have parameters in place of the sizes that differ.
    pub module: Module,
    pub constants: Vec<String>,
    /// Its generic dims, each with its bound.
    pub dims: Vec<String>,
    pub bounds: Vec<String>,
    /// The types of its inputs and its outputs.
    pub ports: [Vec<String>; 2],
}

fn fields(module: &Module) -> impl Iterator<Item = &Field> {
    module.body.values().filter_map(|own| own.field.as_ref())
}

/// `template` with what `size` gives in place of `~0`, `~1` and so on.
fn filled(template: &str, size: impl Fn(usize) -> String) -> String {
    text::substitute(template, "~", |_, at| size(at))
}

/// What the module divides each spatial axis by, if it works on images of any size.
fn strides(module: &Module) -> Option<Vec<usize>> {
    let [(input, Type { dims, .. })] = &*module.inputs else { return None };
    let axes = dims.len().checked_sub(2).filter(|&axes| {
        axes > 0 && dims[1..].iter().all(|own| own.names == 0) && !dims[0].is_dyn()
    })?;
    let mut reached = HashMap::from([(*input, vec![1; axes])]);
    for (&id, statement) in &module.body {
        let given = Vec::from_iter(statement.inputs.iter().map(|own| &reached[own]));
        let (own, &widest) =
            (statement.strides.as_ref().filter(|own| own.len() == axes)?, given.iter().max()?);
        let fits = |other: &&Vec<usize>| {
            *other == widest
                || statement.code.contains("broadcast_") && other.iter().all(|&stride| stride == 0)
        };
        // One bound covers one stride.
        let step = |(&before, &stride): (&usize, &usize)| {
            (before <= 1 || stride <= 1).then_some(before * stride)
        };
        reached.insert(
            id,
            widest
                .iter()
                .zip(own)
                .map(step)
                .collect::<Option<_>>()
                .filter(|_| given.iter().all(fits))?,
        );
    }
    let all = HashSet::<_>::from_iter(
        reached.values().filter(|own| own.iter().any(|&stride| stride > 1)),
    );
    let output = &reached[&module.outputs[0]];
    all.iter().all(|own| *own == output).then(|| output.clone())
}

/// Modules with the same one can share a type.
fn signature(module: &Module, is_generic: bool) -> String {
    let places: HashMap<_, _> =
        module.inputs.iter().map(|(id, _)| id).chain(module.body.keys()).zip(0..).collect();
    let ty = |own: &Type| {
        format!(
            "{:?} {}",
            (own.dtype, &own.dims[..if is_generic { 1 } else { own.dims.len() }]),
            own.dims.len()
        )
    };
    let statement = |own: &Statement| {
        let field = own.field.as_ref().map(|own| {
            (
                within(&own.key, &module.path),
                &own.ty,
                &own.attribute,
                if is_generic { &[][..] } else { &own.sizes },
            )
        });
        format!(
            "{:?}",
            (&own.code, Vec::from_iter(own.inputs.iter().map(|id| places[id])), field, ty(&own.ty))
        )
    };
    module
        .inputs
        .iter()
        .map(|(_, own)| ty(own))
        .chain(module.body.values().map(statement))
        .collect()
}

/// The type and the call of a module that only chains the items of a list, which need no struct.
fn as_list(module: &Module) -> Option<(Field, Option<String>)> {
    let (ids, items) =
        (Vec::from_iter(module.body.keys().copied()), Vec::from_iter(module.body.values()));
    let is_item = |(at, own): (usize, &&Statement)| {
        own.field.as_ref().is_some_and(|field| {
            within(&field.key, &module.path) == Some(&at.to_string()) && field.attribute.is_empty()
        }) && own.code.starts_with("#.forward(")
            && !own.is_annotated
            && own.inputs.first() == Some(if at == 0 { &module.inputs[0].0 } else { &ids[at - 1] })
            && own.inputs[1..].iter().eq(module.inputs[1..].iter().map(|(id, _)| id))
    };
    items.iter().enumerate().all(is_item).then_some(())?;
    let all = Vec::from_iter(fields(module));
    if all.iter().all(|own| (&own.ty, &own.sizes) == (&all[0].ty, &all[0].sizes))
        && items.iter().all(|own| own.ty == module.inputs[0].1)
    {
        let others: String = (1..module.inputs.len()).map(|at| format!(", ^{at}")).collect();
        let code = (!others.is_empty())
            .then(|| format!("#.iter().fold($0, |x, layer| layer.forward((x{others})))"));
        return Some((
            Field { ty: format!("[{}; {}]", all[0].ty, all.len()), ..all[0].clone() },
            code,
        ));
    }
    let mut list = Field::default();
    let mut shifted = |own: &&Field| {
        let start = list.sizes.len();
        let shift = |template: &String| filled(template, |at| format!("~{}", start + at));
        list.sizes.extend(&own.sizes);
        list.bounds.extend(own.bounds.iter().map(shift));
        shift(&own.ty)
    };
    let ty = format!("({})", text::list(all.iter().map(&mut shifted)));
    (module.inputs.len() == 1 && all.len() <= 8).then_some((Field { ty, ..list }, None))
}

fn type_name(
    path: &str,
    is_strided: bool,
    classes: &HashMap<String, String>,
    taken: &mut HashSet<String>,
) -> String {
    let mut parts = path
        .rsplit('.')
        .map(|own| own.trim_end_matches(|own: char| own.is_ascii_digit() || own == '_'));
    let own = parts.next().filter(|own| !own.is_empty()).map_or_else(
        || format!("{}_block", parts.find(|own| !own.is_empty()).unwrap_or("")),
        str::to_owned,
    );
    let name = text::camel_case(
        classes.get(path).filter(|class| *class != "Sequential").unwrap_or(&own),
        "Block",
    );
    let name = if text::is_reserved(&name) { format!("{name}Block") } else { name };
    let name = if is_strided && taken.contains(&name) { format!("Strided{name}") } else { name };
    (1..)
        .map(|at| if at == 1 { name.clone() } else { format!("{name}{at}") })
        .find(|own| taken.insert(own.clone()))
        .expect("one is free")
}

/// The struct of `modules`, and for each of them the field that holds it.
fn define_one(
    name: String,
    mut modules: Vec<Module>,
    strides: Option<&[usize]>,
) -> (Struct, Vec<Field>) {
    let output = |own: &Module| {
        Vec::from_iter(own.outputs.iter().map(|id| {
            own.body
                .get(id)
                .map_or_else(
                    || &own.inputs.iter().find(|(input, _)| input == id).expect("it is an input").1,
                    |own| &own.ty,
                )
                .clone()
        }))
    };
    // The channels in and out, and then the sizes of the fields, each as it is in all the modules.
    let sizes = |own: &Module| {
        Vec::from_iter(
            [&own.inputs[0].1, &output(own)[0]]
                .map(|ty| ty.dims[1].factor)
                .into_iter()
                .chain(fields(own).flat_map(|field| field.sizes.clone())),
        )
    };
    let each = Vec::from_iter(modules.iter().filter(|_| strides.is_some()).map(sizes));
    let slots = Vec::from_iter(
        (0..each.first().map_or(0, Vec::len))
            .map(|at| Vec::from_iter(each.iter().map(|own| own[at]))),
    );
    let mut varying = Vec::new();
    for slot in slots.iter().filter(|slot| slot.iter().any(|&size| size != slot[0])) {
        varying.extend((!varying.contains(&slot)).then_some(slot));
    }
    let constant =
        |(at, slot): (usize, &&Vec<usize>)| match (**slot == slots[0], **slot == slots[1]) {
            (true, true) => "C".to_owned(),
            (true, false) => "I".to_owned(),
            (false, true) => "O".to_owned(),
            (false, false) => format!(
                "M{}",
                Some(at)
                    .filter(|_| varying.iter().filter(|own| !slots[..2].contains(own)).count() > 1)
                    .map_or(String::new(), |at| at.to_string())
            ),
        };
    let constants = Vec::from_iter(varying.iter().enumerate().map(constant));
    let parameter =
        |slot: usize| slots.get(slot).and_then(|slot| varying.iter().position(|own| *own == slot));
    let (paths, mut module) =
        (Vec::from_iter(modules.iter().map(|own| own.path.clone())), modules.swap_remove(0));
    let (mut slot, mut bounds, mut held_bounds) = (2, Vec::new(), Vec::new());
    for field in module.body.values_mut().filter_map(|own| own.field.as_mut()) {
        let [own, held] = [false, true].map(|is_held| {
            let (constants, sizes) = (&constants, &field.sizes);
            move |at: usize| {
                parameter(slot + at).map_or(sizes[at].to_string(), |own| {
                    if is_held { format!("~{own}") } else { constants[own].clone() }
                })
            }
        });
        for bound in field.bounds.iter().filter(|bound| filled(bound, held).contains('~')) {
            if !bounds.contains(&filled(bound, own)) {
                bounds.push(filled(bound, own));
                held_bounds.push(filled(bound, held));
            }
        }
        (field.ty, slot) = (filled(&field.ty, own), slot + field.sizes.len());
    }
    let (given, returned) =
        (Vec::from_iter(module.inputs.iter().map(|(_, ty)| ty.clone())), output(&module));
    let letters = strides.map_or(&[][..], |own| {
        [&["L"][..], &["H", "W"], &["D", "H", "W"], &["A", "D", "H", "W"]][own.len() - 1]
    });
    let spelled = |ty: &Type, side: usize| {
        let Some(strides) = strides else { return text::tensor(ty) };
        let spatial = letters.iter().zip(strides).map(|(letter, &stride)| match stride {
            0 if side == 1 => "1".to_owned(),
            2.. if side == 1 => format!("Strided<{letter}, {stride}>"),
            _ => (*letter).to_owned(),
        });
        let channels = parameter(side).map_or(text::dim(Dim::of(ty.dims[1].factor)), |own| {
            format!("{{ {} }}", constants[own])
        });
        text::tensor_of(
            &format!(
                "s![{}]",
                text::list([text::dim(ty.dims[0]), channels].into_iter().chain(spatial))
            ),
            ty.dtype,
        )
    };
    let ports = [(0, given), (1, returned)]
        .map(|(side, all)| Vec::from_iter(all.iter().map(|ty| spelled(ty, side))));
    let dims = letters.iter().zip(strides.unwrap_or_default()).map(|(letter, &stride)| {
        if stride > 1 { format!("{letter}: Stride<{stride}>") } else { format!("{letter}: Dim") }
    });
    let ty = if constants.is_empty() {
        name.clone()
    } else {
        format!("{name}<{}>", text::list((0..constants.len()).map(|at| format!("~{at}"))))
    };
    let held = (0..paths.len())
        .map(|at| Field {
            bounds: held_bounds.clone(),
            ..Field::new("block", ty.clone(), &Vec::from_iter(varying.iter().map(|slot| slot[at])))
        })
        .collect();
    (Struct { name, paths, module, dims: dims.collect(), constants, bounds, ports }, held)
}

/// The structs of `modules`, of which the last is the model. `classes` has the exporter's names for some of their types.
pub fn define(modules: Vec<Module>, classes: &HashMap<String, String>) -> Vec<Struct> {
    let (mut levels, mut heights, count) =
        (BTreeMap::<usize, Vec<_>>::new(), Vec::new(), modules.len());
    for (place, module) in modules.into_iter().enumerate() {
        heights.push(
            fields(&module)
                .filter_map(|own| Some(heights[own.module?] + 1))
                .max()
                .unwrap_or(0_usize),
        );
        levels
            .entry(if place + 1 == count { usize::MAX } else { heights[place] })
            .or_default()
            .push((place, module));
    }
    // For each module: its field, its call if that is not `forward`, and its strides.
    let mut held = HashMap::<usize, (Field, Option<String>, Option<Vec<usize>>)>::new();
    let (mut structs, mut taken) = (Vec::new(), HashSet::from(["Model".to_owned()]));
    for mut level in levels.into_values() {
        level.sort_by_key(|(_, own)| own.outputs[0]);
        let mut groups = Vec::<(String, Vec<usize>, Vec<Module>)>::new();
        for (place, mut module) in level {
            for statement in module.body.values_mut() {
                let Some(field) = statement.field.as_mut().filter(|own| own.module.is_some())
                else {
                    continue;
                };
                let (own, code, strides) =
                    held.remove(&field.module.expect("it is one")).expect("it is on a lower level");
                (field.ty, field.sizes, field.bounds, statement.strides) =
                    (own.ty, own.sizes, own.bounds, strides);
                statement.code = code.unwrap_or(statement.code.clone());
            }
            if let Some((field, code)) = (place + 1 < count).then(|| as_list(&module)).flatten() {
                held.insert(place, (field, code, strides(&module)));
                continue;
            }
            let own = signature(&module, place + 1 < count && strides(&module).is_some());
            let at = groups.iter().position(|group| group.0 == own).unwrap_or(groups.len());
            groups.extend((at == groups.len()).then(|| (own, Vec::new(), Vec::new())));
            groups[at].1.push(place);
            groups[at].2.push(module);
        }
        for (_, places, modules) in groups {
            let strides = strides(&modules[0]).filter(|_| modules.len() > 1);
            let is_strided = strides.iter().flatten().any(|&stride| stride > 1);
            let name = if places == [count - 1] {
                "Model".to_owned()
            } else {
                type_name(&modules[0].path, is_strided, classes, &mut taken)
            };
            let (own, fields) = define_one(name, modules, strides.as_deref());
            held.extend(
                places
                    .into_iter()
                    .zip(fields)
                    .map(|(place, field)| (place, (field, None, strides.clone()))),
            );
            structs.push(own);
        }
    }
    structs
}
