//! Reads the cases that `cases.py` packs.

use shapewise::Result;
use shapewise::io::StateDict;
use shapewise::prelude::*;

use crate::common::fixture;

pub struct Case {
    pub name: String,
    pub options: Vec<isize>,
    pub inputs: Vec<DynTensor<f64>>,
    pub upstream: DynTensor<f64>,
    /// The output and then, if it has them, each input's gradient.
    pub results: Vec<DynTensor<f64>>,
}

impl Case {
    pub fn op(&self) -> &str {
        self.name.split(':').next().unwrap()
    }

    /// The keys of a layer's parameters, which are the last inputs.
    pub fn keys(&self) -> Vec<&str> {
        let keys = self.name.split(':').find_map(|part| part.strip_prefix("keys"));
        keys.unwrap_or("").split_whitespace().collect()
    }

    pub fn given_count(&self) -> usize {
        self.inputs.len() - self.keys().len()
    }
}

pub fn load(name: &str) -> Vec<Case> {
    let file = StateDict::load(fixture(name)).unwrap();
    let names = String::from_utf8(file.get::<u8>("names").unwrap().to_vec()).unwrap();
    let mut sizes = file.get::<i64>("sizes").unwrap().to_vec().into_iter();
    let [mut inputs, mut results] =
        ["inputs", "results"].map(|key| file.get::<f64>(key).unwrap().to_vec().into_iter());
    let case = |name: &str| {
        let [input_count, result_count] = [(); 2].map(|()| sizes.next().unwrap() as usize);
        let list = |_| {
            let len = sizes.next().unwrap() as usize;
            sizes.by_ref().take(len).map(|number| number as isize).collect::<Vec<_>>()
        };
        let mut lists: Vec<_> = (0..input_count + 2).map(list).collect();
        let options = lists.remove(0);
        let mut inputs = unpack(&mut inputs, &lists);
        lists.rotate_right(1);
        let (upstream, results) =
            (inputs.pop().unwrap(), unpack(&mut results, &lists[..result_count]));
        Case { name: name.to_owned(), options, inputs, upstream, results }
    };
    names.lines().map(case).collect()
}

fn unpack(values: &mut impl Iterator<Item = f64>, shapes: &[Vec<isize>]) -> Vec<DynTensor<f64>> {
    let tensor = |shape: &Vec<isize>| {
        let sizes: Vec<_> = shape.iter().map(|&size| size as usize).collect();
        DynTensor::from_vec(&sizes, values.take(sizes.iter().product()).collect()).unwrap()
    };
    shapes.iter().map(tensor).collect()
}

/// The same values: as they are, with the axes reversed in memory, channels last, or with gaps everywhere.
pub fn stored<E: Float>(x: &DynTensor<f64>, layout: usize) -> Result<DynTensor<E>> {
    let (x, reversed) = (x.cast::<E>()?, (0..x.rank() as isize).rev().collect::<Vec<_>>());
    match layout {
        0 => Ok(x),
        1 => x.permute(&reversed)?.contiguous()?.permute(&reversed),
        2 if x.rank() < 3 => Ok(x),
        2 => {
            let last = x.rank() as isize - 1;
            let there: Vec<_> = [0].into_iter().chain(2..=last).chain([1]).collect();
            let back: Vec<_> = [0, last].into_iter().chain(1..last).collect();
            x.permute(&there)?.contiguous()?.permute(&back)
        }
        _ => {
            let column = x.unsqueeze(-1)?;
            DynTensor::concat([&(&column * E::nan())?, &column], -1)?.contiguous()?.select(-1, 1)
        }
    }
}
