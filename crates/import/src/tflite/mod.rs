//! TensorFlow Lite (LiteRT) models.
//!
//! A model becomes a [`DynPlan`] with its own names, shapes and element types. Variable tensors and resource variables become
//! the plan's state. A quantized model keeps its scales, and gives TFLite Micro's results to the bit.
//!
//! ```no_run
//! let mut plan = shapewise_import::tflite::load("sine.tflite")?;
//! let input = plan.inputs().next().unwrap();
//! let (name, (scale, zero_point)) = (input.name.to_owned(), input.quantization.unwrap());
//! let x = [((1.5 / scale).round() + zero_point as f32) as i8];
//! for output in plan.run(&[(&name, (&x).into())])?.iter() {
//!     println!("{}: {:?}", output.info(), output.as_slice::<i8>()?);
//! }
//! # Ok::<(), shapewise_import::Error>(())
//! ```

mod convert;
mod flatbuffer;
mod flexbuffer;
mod node;
mod ops;
mod quantization;
mod schema;
mod variables;

use std::path::Path;

use shapewise::plan::DynPlan;
use shapewise::plan::import::{GraphBuilder, format_error};

use crate::Result;
use crate::file::{self, default_limit};

/// Reads a `.tflite` file, and compiles it for this CPU. In a build script, cargo then watches the file.
///
/// # Errors
/// If the model has anything unsupported, all of which the error lists. If the file cannot be read, is damaged or is of
/// another format. Also, before that memory is spent, if the file has over 4 GiB, or the plan would need more than 1 GiB plus
/// 16 times the file's size.
pub fn load(path: impl AsRef<Path>) -> Result<DynPlan> {
    read(path.as_ref(), None)
}

/// [`load`] with another limit on the plan's weights, arena and state together, in bytes. The file must fit in it too.
///
/// # Errors
/// As for [`load`].
pub fn load_with_limit(path: impl AsRef<Path>, bytes: usize) -> Result<DynPlan> {
    read(path.as_ref(), Some(bytes))
}

/// [`load`] for a file that is in memory.
///
/// # Errors
/// As for [`load`].
pub fn from_bytes(bytes: &[u8]) -> Result<DynPlan> {
    let path = Path::new(file::IN_MEMORY);
    check_format(bytes, path).and_then(|()| convert::convert(bytes, path, default_limit(bytes)))
}

fn read(path: &Path, limit: Option<usize>) -> Result<DynPlan> {
    let bytes = file::read(path, limit, check_format)?;
    convert::convert(&bytes, path, limit.unwrap_or_else(|| default_limit(&bytes)))
}

pub(crate) fn graph(path: &Path) -> Result<GraphBuilder> {
    let bytes = file::read(path, None, check_format)?;
    convert::graph(&bytes, path, default_limit(&bytes))
}

/// Says what a file that starts with these bytes is, unless it is a TFLite model.
fn check_format(start: &[u8], path: &Path) -> Result<()> {
    let has = |text: &[u8]| start.windows(text.len()).take(4096).any(|own| own == text);
    let other = match start {
        [_, _, _, _, b'T', b'F', b'L', b'3', ..] => return Ok(()),
        _ if has(b"0x54, 0x46, 0x4") || has(b"0x54,0x46,0x4") || has(b"unsigned char") => {
            "it is C source; use the `.tflite` file that `xxd -i` made it from"
        }
        [8, 1..=20, 0x12 | 0x1a | 0x22 | 0x28 | 0x32 | 0x3a, ..] => {
            "it looks like an ONNX model, which `onnx::load` reads, or a TensorFlow SavedModel"
        }
        _ => file::other_format(start).unwrap_or("its bytes 4 to 7 are not `TFL3`"),
    };
    Err(format_error(path, format!("this is not a TFLite model: {other}")).into())
}

/// Each op that can be imported, with its element types and its limits, as a Markdown table.
pub fn supported_ops() -> String {
    let mut rows: Vec<_> = ops::ALL.iter().map(ops::Entry::row).collect();
    rows.sort();
    format!("| op | types | notes |\n| --- | --- | --- |\n{}", rows.concat())
}
