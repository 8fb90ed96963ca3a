//! Reads a model's tensors from one safetensors file, or from the shards that an index lists.

use super::{Result, Settings, Source};
use graph_runtime::{bf16, f16};
use safetensors::tensor::{Metadata, TensorInfo};
use safetensors::{Dtype, SafeTensors};
use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

const WHOLE: &str = "model.safetensors";
const INDEX: &str = "model.safetensors.index.json";

/// All of a model's tensors, in host memory.
pub struct Tensors {
    model: String,
    files: Vec<File>,
    by_name: BTreeMap<String, Tensor>,
}

struct Tensor {
    file: usize,
    info: TensorInfo,
    was_read: Cell<bool>,
}

struct File {
    bytes: Vec<u8>,
    data_start: usize,
    metadata: Metadata,
}

impl Tensors {
    /// The names begin with `prefix` if the model was saved with its head, and here lose it.
    pub fn read(source: &Source, prefix: &str) -> Result<Self> {
        let model = source.name();
        let files = match source.read_if_present(WHOLE, File::parse)? {
            Some(whole) => vec![whole],
            None => {
                let shards = source.read_if_present(INDEX, |text| shard_names(&text))?;
                let shards = shards.ok_or(format!("{model} has neither {WHOLE} nor {INDEX}"))?;
                let read = |name: &String| source.read(name, File::parse);
                shards.iter().map(read).collect::<Result<_>>()?
            }
        };
        let mut by_name = BTreeMap::new();
        for (file, File { metadata, .. }) in files.iter().enumerate() {
            for (name, info) in metadata.tensors() {
                let tensor = Tensor {
                    file,
                    info: info.clone(),
                    was_read: Cell::new(false),
                };
                let short = name.strip_prefix(prefix).unwrap_or(&name);
                if by_name.insert(short.to_owned(), tensor).is_some() {
                    return Err(format!("{model}: it has `{name}` twice; save it again").into());
                }
            }
        }
        Ok(Self {
            model,
            files,
            by_name,
        })
    }

    pub fn has(&self, name: &str) -> bool {
        self.by_name.contains_key(name)
    }

    /// Refuses a model with a tensor that has not been read, unless its name ends in `needless`.
    pub fn refuse_unread(&self, needless: &str) -> Result<()> {
        let mut tensors = self.by_name.iter();
        match tensors.find(|(name, it)| !it.was_read.get() && !name.ends_with(needless)) {
            Some((name, _)) => self.refuse(format!(
                "it has a tensor `{name}`, which is no part of the model of config.json"
            )),
            None => Ok(()),
        }
    }

    /// Refuses a model that has `name`, a tensor of the layer after the last of `layers`.
    pub fn refuse_extra_layer(&self, name: &str, layers: usize) -> Result<()> {
        match self.has(name) {
            true => self.refuse(format!(
                "it has more layers than the {layers} of config.json"
            )),
            false => Ok(()),
        }
    }

    pub fn f32s(&self, name: &str, shape: &[usize]) -> Result<Vec<f32>> {
        self.numbers(name, shape, bf16::to_f32, |number| number, f32::is_finite)
    }

    /// Numbers that were saved with more precision are rounded.
    pub fn bf16s(&self, name: &str, shape: &[usize]) -> Result<Vec<bf16>> {
        self.numbers(
            name,
            shape,
            |number| number,
            bf16::from_f32,
            bf16::is_finite,
        )
    }

    fn numbers<T: Copy>(
        &self,
        name: &str,
        shape: &[usize],
        from_bf16: impl Fn(bf16) -> T,
        from_f32: impl Fn(f32) -> T,
        is_finite: impl Fn(T) -> bool,
    ) -> Result<Vec<T>> {
        let Some((info, bytes)) = self.take(name) else {
            return self.refuse(format!(
                "it has no tensor `{name}`, so it is not the model of config.json"
            ));
        };
        let halves = bytes.as_chunks().0.iter().copied();
        let words = bytes.as_chunks().0.iter().copied();
        let numbers: Vec<_> = match info.dtype {
            Dtype::BF16 => halves.map(bf16::from_le_bytes).map(from_bf16).collect(),
            Dtype::F16 => halves
                .map(|it| from_f32(f16::from_le_bytes(it).into()))
                .collect(),
            Dtype::F32 => words.map(f32::from_le_bytes).map(from_f32).collect(),
            other => {
                let fix = "save the model as bfloat16, float16 or float32";
                return self.refuse(format!("`{name}` is {other}; {fix}"));
            }
        };
        if info.shape != shape {
            let found = &info.shape;
            return self.refuse(format!(
                "`{name}` is {found:?}, but config.json needs {shape:?}"
            ));
        }
        // Unlike `all`, a fold uses vector instructions.
        if !numbers.iter().fold(true, |all, &it| all & is_finite(it)) {
            return self.refuse(format!("`{name}` holds a NaN or an infinity"));
        }
        Ok(numbers)
    }

    fn take(&self, name: &str) -> Option<(&TensorInfo, &[u8])> {
        let tensor = self.by_name.get(name)?;
        tensor.was_read.set(true);
        let (file, (start, end)) = (&self.files[tensor.file], tensor.info.data_offsets);
        Some((&tensor.info, &file.bytes[file.data_start..][start..end]))
    }

    fn refuse<T>(&self, problem: String) -> Result<T> {
        Err(format!("{}: {problem}", self.model).into())
    }
}

impl File {
    fn parse(bytes: Vec<u8>) -> Result<Self> {
        let (header_len, metadata) = SafeTensors::read_metadata(&bytes)
            .map_err(|error| format!("not a whole safetensors file ({error})"))?;
        Ok(Self {
            bytes,
            data_start: size_of::<u64>() + header_len,
            metadata,
        })
    }
}

fn shard_names(index: &[u8]) -> Result<BTreeSet<String>> {
    let Settings(index) = Settings::parse(index)?;
    let shards = index["weight_map"].as_object();
    let name = |shard: &serde_json::Value| match shard.as_str() {
        Some(name) if Path::new(name).file_name() == Some(name.as_ref()) => Ok(name.to_owned()),
        _ => Err(format!("the shard {shard} is not the name of a file beside the index").into()),
    };
    shards
        .ok_or("it has no `weight_map`")?
        .values()
        .map(name)
        .collect()
}
