//! The file of weights, and the code that reads it.

use std::collections::HashMap;
use std::ops::Range;

use super::{EmitOptions, fill};
use crate::plan::memory::ALIGNMENT;
use crate::runtime::blob::{HEADER_BYTES, MAGIC, header};

/// FNV-1a, which no version of Rust changes.
pub fn hash(bytes: impl Iterator<Item = u8>) -> u64 {
    bytes.fold(0xcbf2_9ce4_8422_2325, |all, byte| {
        (all ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3)
    })
}

pub struct Weights {
    /// Little-endian.
    pub bytes: Vec<u8>,
    pub is_replaceable: bool,
    /// Where each of a program's constants is, as numbers of each size.
    constants: HashMap<(usize, usize), Range<usize>>,
    /// Where those of an earlier program are.
    earlier: Vec<Range<usize>>,
}

impl Weights {
    pub fn new(is_replaceable: bool) -> Self {
        Self {
            bytes: vec![0; if is_replaceable { HEADER_BYTES } else { 0 }],
            is_replaceable,
            constants: HashMap::new(),
            earlier: Vec::new(),
        }
    }

    /// What the code calls them.
    pub fn name(&self) -> &'static str {
        if self.is_replaceable { "weights.0" } else { "WEIGHTS" }
    }

    /// Adds numbers of `word` bytes each.
    pub fn push(&mut self, bytes: &[u8], word: usize) -> Range<usize> {
        let start = self.bytes.len().next_multiple_of(ALIGNMENT);
        self.bytes.resize(start, 0);
        self.bytes.extend(bytes);
        if cfg!(target_endian = "big") {
            self.bytes[start..].chunks_mut(word).for_each(<[u8]>::reverse);
        }
        start..self.bytes.len()
    }

    /// The same for the constant of this number, unless it is there.
    pub fn constant(&mut self, number: usize, bytes: &[u8], word: usize) -> Range<usize> {
        let key = (number, if cfg!(target_endian = "big") { word } else { 1 });
        if !self.constants.contains_key(&key) {
            let known = self.earlier.iter().find(|&own| self.bytes[own.clone()] == *bytes).cloned();
            let range = known.unwrap_or_else(|| self.push(bytes, word));
            self.constants.insert(key, range);
        }
        self.constants[&key].clone()
    }

    /// Goes on with another program, which shares the constants that are equal.
    pub fn begin_another(&mut self) {
        self.earlier.extend(self.constants.drain().map(|own| own.1));
        self.earlier.sort_by_key(|own| own.start);
    }

    /// Moves each number that has a suffix from `code` to the file. `None` if it has none.
    pub fn take_numbers(&mut self, code: &str) -> Option<String> {
        let (before, is_gap) = (self.bytes.len(), |own: char| " ,[]{}()\n".contains(own));
        let replaced = |piece: &str| {
            let word = piece.trim_end_matches(is_gap);
            let number = word.rsplit_once('_').and_then(|(number, ty)| {
                let bytes = match ty {
                    "f32" => number.parse::<f32>().ok()?.to_le_bytes().to_vec(),
                    _ => number
                        .parse::<i64>()
                        .ok()?
                        .to_le_bytes()
                        .get(..ty.get(1..)?.parse::<usize>().ok()? / 8)?
                        .to_vec(),
                };
                Some((ty, bytes))
            });
            let Some((ty, bytes)) = number else { return piece.to_owned() };
            self.bytes.extend(&bytes);
            format!(
                "weights.0.number::<{ty}>({}){}",
                self.bytes.len() - bytes.len(),
                &piece[word.len()..]
            )
        };
        let code = code.split_inclusive(is_gap).map(replaced).collect();
        (self.bytes.len() > before).then_some(code)
    }

    /// A number that the user's code needs, from its `source`: a constant, or a method of replaceable weights.
    pub fn declare(&mut self, about: &str, name: &str, source: &str) -> String {
        let ty = source.rsplit('_').next().unwrap_or_default();
        match self.is_replaceable.then(|| self.take_numbers(source)).flatten() {
            Some(code) => format!(
                "impl Weights<'_> {{\n    /// {about}\n    #[allow(dead_code)]\n    #[must_use]\n    pub fn {}(self) -> {ty} {{\n        {}\n    }}\n}}\n",
                name.to_lowercase(),
                code.replace("weights.", "self.")
            ),
            None => format!(
                "/// {about}\n#[allow(dead_code, clippy::approx_constant, clippy::unreadable_literal)]\npub const {name}: {ty} = {source};\n"
            ),
        }
    }

    /// Finishes the file, and returns the items that stand for it. `code` is all that depends on its layout.
    pub fn finish(&mut self, name: &str, options: &EmitOptions, code: &str) -> String {
        if !self.is_replaceable {
            let item = format!(
                "#[allow(dead_code)]\nstatic WEIGHTS: rt::Weights<WEIGHT_BYTES> = rt::Weights::new(include_bytes!(\"{name}.weights\"));"
            );
            return options.section.as_ref().map_or(item.clone(), |section| {
                format!("::shapewise::in_section!({section:?}, {item});")
            });
        }
        let lines = code
            .lines()
            .filter(|line| !line.trim_start().starts_with("//"))
            .chain([name, env!("CARGO_PKG_VERSION")]);
        let fingerprint =
            hash(lines.flat_map(str::bytes).chain((self.bytes.len() as u64).to_le_bytes()));
        let header = header((MAGIC, fingerprint), &self.bytes[HEADER_BYTES..]);
        self.bytes[..HEADER_BYTES].copy_from_slice(&header);
        fill(
            include_str!("weights.rs.in"),
            &[("NAME", name), ("FINGERPRINT", &format!("{fingerprint:#x}"))],
        )
    }
}
