//! The two containers that `torch.save` writes, each with a pickle and the storages that it names.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};

use zip::read::{ZipFile, ZipReadOptions};

use super::StateDict;
use super::archive::{self, Archive};
use super::bytes::Endian;
use super::fault::invalid;
use super::pickle::Pickle;
use super::torch::{Storage, tensors};

/// The number that a file of the format before PyTorch 1.6 starts with, as pickled.
const MAGIC: &[u8] = b"\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";

fn entry<'a>(archive: &'a mut Archive, name: &str) -> io::Result<ZipFile<'a, BufReader<File>>> {
    let Some(index) = archive.index_for_name(name) else {
        return invalid(format!("the archive lacks {name:?}"));
    };
    // PyTorch can be told to write no checksums.
    let has_none = archive.by_index_raw(index)?.crc32() == 0;
    Ok(archive.by_index_with_options(index, ZipReadOptions::new().ignore_crc32(has_none))?)
}

pub fn read_zip(mut archive: Archive) -> io::Result<StateDict> {
    let folder = archive
        .file_names()
        .find_map(|name| name.strip_suffix("/data.pkl").filter(|folder| !folder.contains('/')));
    let Some(folder) = folder.map(str::to_owned) else {
        return invalid(
            "this is a zip file, but not one that `torch.save` wrote; is the file of weights inside it?",
        );
    };
    if archive.index_for_name(&format!("{folder}/constants.pkl")).is_some() {
        return invalid(
            "this is a TorchScript program; in Python, `torch.save` its `state_dict()`",
        );
    }
    let mut order = String::new();
    if let Ok(entry) = entry(&mut archive, &format!("{folder}/byteorder")) {
        entry.take(16).read_to_string(&mut order)?;
    }
    let endian = if order == "big" { Endian::Big } else { Endian::Little };
    let pickle = {
        let mut source = BufReader::new(entry(&mut archive, &format!("{folder}/data.pkl"))?);
        Pickle::read(&mut source).and_then(|pickle| archive::finish(&mut source).and(Ok(pickle)))?
    };
    tensors(&pickle, &mut |key, stored| {
        let mut entry = entry(&mut archive, &format!("{folder}/data/{key}"))?;
        let len = (entry.size() / stored.size() as u64).try_into().unwrap_or(usize::MAX);
        let array = stored.read(&mut entry, &[len], endian)?;
        archive::finish(&mut entry).and(Ok(array))
    })
}

pub fn is_legacy(start: &[u8]) -> bool {
    start.starts_with(&[0x80]) && start.windows(MAGIC.len()).take(12).any(|bytes| bytes == MAGIC)
}

/// Five pickles, and then each storage after its count of elements.
pub fn read_legacy(file: File) -> io::Result<StateDict> {
    let (file_len, mut file) = (file.metadata()?.len(), BufReader::new(file));
    // The magic number, the format's version, and facts about the writer that change nothing.
    for _ in 0..3 {
        Pickle::read(&mut file)?;
    }
    let (pickle, keys) = (Pickle::read(&mut file)?, Pickle::read(&mut file)?);
    let storages = (0..pickle.objects.len()).filter_map(|id| Storage::of(&pickle, id));
    let sizes: HashMap<_, _> =
        storages.map(|storage| (storage.key, storage.element_size)).collect();

    let (mut places, mut start) = (HashMap::new(), file.stream_position()?);
    for &key in keys.items(keys.root) {
        let Some((key, &size)) = keys.text(key).and_then(|key| sizes.get_key_value(key)) else {
            return invalid("its list of storages is damaged");
        };
        let mut count = [0; 8];
        file.seek(SeekFrom::Start(start))?;
        file.read_exact(&mut count)?;
        let bytes = u64::from_le_bytes(count).saturating_mul(size as u64);
        places.insert(*key, (start + 8, bytes));
        start = bytes.saturating_add(start + 8);
        if start > file_len {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    tensors(&pickle, &mut |key, stored| {
        let Some(&(start, bytes)) = places.get(key) else {
            return invalid(format!("it lacks the storage {key:?}"));
        };
        file.seek(SeekFrom::Start(start))?;
        stored.read(&mut file, &[bytes as usize / stored.size()], Endian::Little)
    })
}
