//! Telling files of weights apart by their contents, since names such as `.bin` say nothing.

use std::fs::File;
use std::io::{Read, Seek};
use std::path::Path;

use super::fault::{invalid, refusal};
use super::{StateDict, archive, build_inputs, npz, safetensors, torch_files};
use crate::{Error, Result};

/// What a file that starts with these bytes is, if a download left it in place of the real one, and what to do about it.
pub fn failed_download(start: &[u8]) -> Option<&'static str> {
    Some(match start {
        [] => "it is empty; download or copy it again",
        _ if start.starts_with(b"version h") => {
            "it is a Git LFS pointer; `git lfs pull` fetches the real file"
        }
        _ if start
            .strip_prefix("\u{feff}".as_bytes())
            .unwrap_or(start)
            .trim_ascii_start()
            .starts_with(b"<") =>
        {
            "it is an HTML page, perhaps a server's error; download the file again"
        }
        _ if start.starts_with(b"{\"") || start.starts_with(b"Entry not found") => {
            "it is JSON or text, perhaps a server's error; download the file again"
        }
        _ if start.len() < 9 => "it is truncated within its first bytes; download or copy it again",
        _ => return None,
    })
}

fn other_format(start: &[u8]) -> &'static str {
    match start {
        [0x80, 2..=5, ..] => "it is a Python pickle, but not one that `torch.save` wrote",
        _ => failed_download(start)
            .unwrap_or("it starts neither as safetensors nor as PyTorch's files do"),
    }
}

/// Reads one file that holds tensors.
pub fn read(path: &Path) -> Result<StateDict> {
    build_inputs::note(path);
    let (mut file, mut start) = (File::open(path).map_err(Error::io(path))?, Vec::new());
    // A page may start with blank lines.
    Read::by_ref(&mut file)
        .take(256)
        .read_to_end(&mut start)
        .and_then(|_| file.rewind())
        .map_err(Error::io(path))?;
    let state = if let Some(header_len) = safetensors::header_len(&start) {
        safetensors::read(file, header_len)
    } else if start.starts_with(b"PK\x03\x04") {
        match archive::open(file, "zip file, as `torch.save` writes") {
            Ok(archive) if archive.file_names().all(|name| name.ends_with(".npy")) => {
                return npz::read(path, archive);
            }
            archive => archive.and_then(torch_files::read_zip),
        }
    } else if torch_files::is_legacy(&start) {
        torch_files::read_legacy(file)
    } else {
        invalid(format!("this is not a file of weights: {}", other_format(&start)))
    };
    state.map_err(|error| refusal(path, "", error))
}
