//! Reads a model's tensors from one safetensors file, or from the shards that an index lists.

use super::{Result, Settings, Source};
use graph_runtime::{bf16, f16};
use safetensors::tensor::{Metadata, TensorInfo};
use safetensors::{Dtype, SafeTensors};
use std::collections::BTreeSet;
use std::path::Path;

const WHOLE: &str = "model.safetensors";
const INDEX: &str = "model.safetensors.index.json";

/// All of a model's tensors, in host memory.
pub struct Tensors {
    model: String,
    /// What the names begin with if the model was saved with its head.
    prefix: &'static str,
    files: Vec<File>,
}

struct File {
    bytes: Vec<u8>,
    data_start: usize,
    metadata: Metadata,
}

impl Tensors {
    pub fn read(source: &Source, prefix: &'static str) -> Result<Self> {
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
        Ok(Self {
            model,
            prefix,
            files,
        })
    }

    /// Refuses a model that has `name`, a tensor of the layer after the last of `layers`.
    pub fn refuse_extra_layer(&self, name: &str, layers: usize) -> Result<()> {
        match self.find(name) {
            Some(_) => self.refuse(format!(
                "it has more layers than the {layers} of config.json"
            )),
            None => Ok(()),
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
        let Some((info, bytes)) = self.find(name) else {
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

    fn find(&self, name: &str) -> Option<(&TensorInfo, &[u8])> {
        let prefixed = format!("{}{name}", self.prefix);
        self.files.iter().find_map(|file| {
            let info = file.metadata.info(&prefixed).or(file.metadata.info(name))?;
            let (start, end) = info.data_offsets;
            Some((info, &file.bytes[file.data_start..][start..end]))
        })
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
