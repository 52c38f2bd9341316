//! A model's stored tensors, in its own file or in others beside it.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Component, Path};

use shapewise::DType;
use shapewise::plan::import::failed_download;

use super::convert::{Converter, Tensor};
use super::protobuf::Message;
use super::schema::{Type, look_up, tensor, text, widened};
use crate::error::{Fault, Outcome, damaged, need};
use crate::graph::{axes, count};

impl Converter<'_> {
    pub fn stored(&self, proto: Message<'_>) -> Outcome<Tensor> {
        let name = text(proto.string(tensor::NAME));
        let dtype = Type(proto.int(tensor::TYPE).unwrap_or(0)).dtype()?;
        let Ok(sizes) = proto
            .ints(tensor::DIMS)?
            .into_iter()
            .map(usize::try_from)
            .collect::<Result<Vec<_>, _>>()
        else {
            return damaged(format!("the tensor {name:?} has a negative size"));
        };
        let (sizes, len) = (axes(&sizes)?, count(&sizes).saturating_mul(dtype.size()));
        need(!proto.has(tensor::SEGMENT), "a tensor in segments is not supported")?;
        let listed;
        let bytes = if proto.int(tensor::LOCATION) == Some(1) {
            listed = self.external(proto, len)?;
            &listed
        } else if proto.has(tensor::RAW) {
            proto.string(tensor::RAW)
        } else {
            listed = match dtype {
                DType::F32 => proto.fixed(tensor::FLOATS),
                DType::F64 => proto.fixed(tensor::DOUBLES),
                _ => {
                    let numbers = proto.ints(if dtype == DType::I64 {
                        tensor::INT64S
                    } else {
                        tensor::INT32S
                    })?;
                    numbers
                        .into_iter()
                        .flat_map(|own| own.to_le_bytes().into_iter().take(dtype.size()))
                        .collect()
                }
            };
            &listed
        };
        if bytes.len() != len {
            return damaged(format!(
                "the tensor {name:?} of {dtype}{sizes:?} has {} bytes",
                bytes.len()
            ));
        }
        // Any byte but 0 is true.
        let list = self
            .graph()
            .constant_from_bytes(if dtype == DType::Bool { DType::U8 } else { dtype }, bytes)?;
        let value = self.reshape(self.cast(list, widened(dtype))?, &sizes)?;
        Ok(Tensor { value, dtype, inputs: 0 })
    }

    /// A file outside the model's folder is not read, lest a model carry off what is in it.
    fn external(&self, proto: Message<'_>, len: usize) -> Outcome<Vec<u8>> {
        let entry = |key| look_up(proto, tensor::EXTERNAL, key).map(text);
        let location = entry("location").unwrap_or_default().replace('\\', "/");
        let refuse = |reason: &dyn std::fmt::Display| {
            Fault::Refused(format!("its weights are in the file {location:?}: {reason}"))
        };
        let Some(model) = self.model.file.as_deref() else {
            return Err(refuse(&"load the model from its folder, and not from bytes"));
        };
        let outside = || refuse(&"only files inside the model's folder are read");
        if !Path::new(&location)
            .components()
            .all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
        {
            return Err(outside());
        }
        let path = model.with_file_name("").join(&location);
        shapewise::plan::import::watch(&path);
        let target = path.canonicalize().map_err(|error| refuse(&error))?;
        // In Hugging Face's cache, both are links into one other folder.
        let folders = [
            std::path::absolute(model).ok().and_then(|own| own.parent()?.canonicalize().ok()),
            model.canonicalize().ok().map(|own| own.with_file_name("")),
        ];
        if !folders.iter().flatten().any(|folder| target.starts_with(folder)) || !target.is_file() {
            return Err(outside());
        }
        let number =
            |key, default| entry(key).map_or(Some(default), |own| own.trim().parse::<u64>().ok());
        let (Some(offset), true) =
            (number("offset", 0), number("length", len as u64) == Some(len as u64))
        else {
            return damaged("a tensor in another file has a wrong offset or length");
        };
        let read = || {
            let (mut file, mut bytes) = (File::open(&target)?, Vec::new());
            let size = file.metadata()?.len();
            if self.credited.borrow_mut().insert(target.clone()) {
                // Weights can start with any bytes, but not with these words.
                file.by_ref().take(32).read_to_end(&mut bytes)?;
                if let Some(reason) =
                    failed_download(&bytes).filter(|_| bytes.starts_with(b"version https://"))
                {
                    return Ok(Err(refuse(&reason)));
                }
                self.allow_for(size);
            }
            if offset.saturating_add(len as u64) > size {
                return Ok(Err(refuse(&"it is truncated, or belongs to another model")));
            }
            if self.graph().check(len).is_err() {
                return Ok(Err(Fault::TooLarge));
            }
            bytes.resize(len, 0);
            file.seek(SeekFrom::Start(offset))
                .and_then(|_| file.read_exact(&mut bytes))
                .map(|()| Ok(bytes))
        };
        read().map_err(|error: std::io::Error| refuse(&error))?
    }
}
