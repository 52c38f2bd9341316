//! The Free Spoken Digit Dataset, by Z. Jackson and contributors (CC BY-SA 4.0), from
//! <https://github.com/Jakobovski/free-spoken-digit-dataset>. The recordings numbered 0 to 4 are its test set.

use std::path::Path;

use shapewise::prelude::*;

use crate::common::Result;

pub const RATE: usize = 8000;
/// The recordings with a lower number are the test set.
pub const TESTS: i64 = 5;

/// One second each.
pub type Clips = Tensor<s![Dyn, { RATE }], i16>;
pub type Labels = Tensor<s![Dyn], i64>;

/// The recordings that `wanted` takes, from their speakers and numbers.
pub fn read(folder: &Path, wanted: impl Fn(&str, i64) -> bool) -> Result<(Clips, Labels)> {
    let entries = folder.read_dir().map_err(|error| format!("{}: {error}", folder.display()))?;
    let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.sort();
    let (mut samples, mut labels) = (Vec::new(), Vec::new());
    for path in paths.iter().filter(|path| path.extension().is_some_and(|own| own == "wav")) {
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        let fields: Vec<_> = name.split('_').map(str::parse::<i64>).collect();
        let [Ok(digit @ 0..10), _, Ok(number)] = *fields else {
            return Err(format!("{} is not named DIGIT_SPEAKER_NUMBER.wav", path.display()).into());
        };
        let reader =
            hound::WavReader::open(path).map_err(|error| format!("{}: {error}", path.display()))?;
        if (
            reader.spec().sample_rate as usize,
            reader.spec().channels,
            reader.spec().bits_per_sample,
        ) != (RATE, 1, 16)
        {
            return Err(
                format!("{} is not one channel of 16 bits at {RATE} Hz", path.display()).into()
            );
        }
        if wanted(name.split('_').nth(1).unwrap_or_default(), number) {
            for sample in reader.into_samples::<i16>().take(RATE) {
                samples.push(sample?);
            }
            labels.push(digit);
            samples.resize(labels.len() * RATE, 0);
        }
    }
    if labels.is_empty() {
        return Err(format!("{} has too few recordings", folder.display()).into());
    }
    Ok((Tensor::from_vec(samples)?, Tensor::from_vec(labels)?))
}
