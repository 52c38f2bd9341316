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
mod node;
mod ops;
mod quantization;
mod schema;
mod variables;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use shapewise::plan::DynPlan;
use shapewise::plan::import::{failed_download, format_error, io_error, watch};

use crate::Result;

/// What a model may need besides a multiple of its file, unless the user says otherwise.
const DEFAULT_LIMIT: usize = 1 << 30;
/// Packed weights, and those that were `f16` or 4 bits, take several times their room in the file.
const LIMIT_PER_BYTE: usize = 16;
const LARGEST_FILE: u64 = 4 << 30;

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
    let path = Path::new("<bytes>");
    check_format(bytes, path).and_then(|()| convert::convert(bytes, path, default_limit(bytes)))
}

fn default_limit(file: &[u8]) -> usize {
    file.len().saturating_mul(LIMIT_PER_BYTE).saturating_add(DEFAULT_LIMIT)
}

fn read(path: &Path, limit: Option<usize>) -> Result<DynPlan> {
    watch(path);
    let io = |source| io_error(path, source);
    let (mut file, mut bytes) = (File::open(path).map_err(io)?, Vec::new());
    file.by_ref().take(4096).read_to_end(&mut bytes).map_err(io)?;
    check_format(&bytes, path)?;
    let most = limit.map_or(LARGEST_FILE, |limit| LARGEST_FILE.min(limit as u64));
    let len = file.metadata().map_err(io)?.len();
    if len <= most {
        bytes.reserve_exact((len as usize).saturating_sub(bytes.len()));
        // A pipe has no length to go by.
        file.take(most).read_to_end(&mut bytes).map_err(io)?;
    }
    if len.max(bytes.len() as u64) > most {
        return Err(
            format_error(path, format!("it is larger than the limit of {most} bytes")).into()
        );
    }
    convert::convert(&bytes, path, limit.unwrap_or_else(|| default_limit(&bytes)))
}

/// Says what a file that starts with these bytes is, unless it is a TFLite model.
fn check_format(start: &[u8], path: &Path) -> Result<()> {
    let has = |text: &[u8]| start.windows(text.len()).take(4096).any(|own| own == text);
    let other = match start {
        [_, _, _, _, b'T', b'F', b'L', b'3', ..] => return Ok(()),
        _ if has(b"0x54, 0x46, 0x4") || has(b"0x54,0x46,0x4") || has(b"unsigned char") => {
            "it is C source; use the `.tflite` file that `xxd -i` made it from"
        }
        [0x1f, 0x8b, ..] => "it is compressed with gzip; unpack it",
        [b'P', b'K', ..] => {
            "it is a zip archive; unpack the `.tflite` file, or convert the Keras or PyTorch model, that it holds"
        }
        [0x89, b'H', b'D', b'F', ..] => {
            "it is a Keras model in HDF5; convert it with `tf.lite.TFLiteConverter`"
        }
        [0x89, b'S', b'W', b'P', ..] => "it is a plan file, which `DynPlan::load` reads",
        [8, 1..=20, 0x12 | 0x1a | 0x22 | 0x28 | 0x32 | 0x3a, ..] => {
            "it looks like an ONNX model or a TensorFlow SavedModel; convert it to TFLite"
        }
        _ => failed_download(start).unwrap_or("its bytes 4 to 7 are not `TFL3`"),
    };
    Err(format_error(path, format!("this is not a TFLite model: {other}")).into())
}

/// Each op that can be imported, with its element types and its limits, as a Markdown table.
pub fn supported_ops() -> String {
    let mut rows: Vec<_> = ops::ALL.iter().map(ops::Entry::row).collect();
    rows.sort();
    format!("| op | types | notes |\n| --- | --- | --- |\n{}", rows.concat())
}
