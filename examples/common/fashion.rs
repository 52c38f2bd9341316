//! Fashion-MNIST, by Zalando Research, or MNIST, which has the same four IDX files. They may be gzipped. Debian's package
//! `dataset-fashion-mnist` puts them in `/usr/share/datasets/fashion-mnist`.

use std::path::Path;

use shapewise::io::load_idx;
use shapewise::prelude::*;

use crate::common::{Result, accuracy};

pub type Images = Tensor<s![Dyn, 1, 28, 28]>;
pub type Clothes = Dataset<(Images, Tensor<s![Dyn], i64>)>;

pub const BATCH: usize = 64;

/// Reads `name` from `folder`, under any of the spellings that downloads have.
fn read<S: Shape, E: Element>(folder: &Path, name: &str) -> Result<Tensor<S, E>> {
    let spellings = [name.to_owned(), name.replace("-idx", ".idx")];
    let mut paths =
        spellings.iter().flat_map(|name| [folder.join(name), folder.join(format!("{name}.gz"))]);
    let path = paths
        .find(|path| path.is_file())
        .ok_or_else(|| format!("{} has neither {name} nor {name}.gz", folder.display()))?;
    Ok(load_idx(&path)?.typed().map_err(|error| format!("{}: {error}", path.display()))?)
}

pub fn read_set(folder: &Path, set: &str) -> Result<Clothes> {
    let images: Tensor<s![Dyn, 28, 28]> = read(folder, &format!("{set}-images-idx3-ubyte"))?;
    let labels: Tensor<s![Dyn], i64> = read(folder, &format!("{set}-labels-idx1-ubyte"))?;
    let (image_count, label_count) = (images.sizes()[0], labels.len());
    if image_count != label_count || label_count < BATCH {
        return Err(format!("the {set} set has {image_count} images and {label_count} labels; it needs as many of each, and at least {BATCH}").into());
    }
    if let Some(label) = labels.to_vec().into_iter().find(|label| !(0..10).contains(label)) {
        return Err(
            format!("the {set} set has the label {label}, but the classes are 0 to 9").into()
        );
    }
    Ok(Dataset::new((images.unsqueeze::<1>() / 127.5 - 1.0, labels))?)
}

/// The images that a quantized plan is calibrated on.
pub fn calibration(data: &Clothes) -> Vec<Images> {
    data.batches(Dyn(1)).take(256).map(|(image, _)| image).collect()
}

/// The accuracy of `plan`, which takes one image at a time, as on a microcontroller.
pub fn score(mut plan: Plan<Images, Tensor<s![Dyn, 10]>>, test: &Clothes) -> Result<f64> {
    let mut total = 0.0;
    for (image, label) in test.batches(Dyn(1)) {
        total += f64::from(accuracy(&plan.run(&image)?.to_tensor().argmax_axis::<1>(), &label));
    }
    Ok(total / test.len() as f64)
}
