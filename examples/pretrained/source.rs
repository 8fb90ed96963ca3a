//! Finds a model's files, in a folder or on the Hugging Face Hub.

use super::Result;
use super::hub::{Hub, Lookup};
use hf_hub::HFClientSync;
use std::path::{Path, PathBuf};
use tokenizers::Tokenizer;

/// Where a model's files are.
pub enum Source {
    Folder(PathBuf),
    Hub(Hub),
}

impl Source {
    /// The folder `model` if there is one, and otherwise the Hub's model of that name.
    pub fn new(model: &str) -> Result<Self> {
        let path = Path::new(model);
        if path.is_dir() {
            return Ok(Self::Folder(path.into()));
        }
        if path.exists() || path.is_absolute() || model.starts_with('.') {
            return Err(format!("{model} is not a folder; name the one with config.json").into());
        }
        Ok(Self::Hub(Hub::open(&HFClientSync::new()?, model)?))
    }

    /// Parses the file `name`, downloading it first if need be. An error names the file.
    pub fn read<T>(&self, name: &str, parse: impl FnOnce(Vec<u8>) -> Result<T>) -> Result<T> {
        let model = self.name();
        match self.find(name)? {
            Lookup::Found(path) => parse_file(&path, parse),
            Lookup::Absent => Err(format!("{model} has no {name}").into()),
            Lookup::Unknown(outage) => Err(format!(
                "{name} of {model} is not in the cache, and the Hub cannot be reached: {outage}"
            )
            .into()),
        }
    }

    /// As [`read`](Self::read), for a file that not every model has. With no network, the model has
    /// the files that the cache has, as in `transformers`.
    pub fn read_if_present<T>(
        &self,
        name: &str,
        parse: impl FnOnce(Vec<u8>) -> Result<T>,
    ) -> Result<Option<T>> {
        match self.find(name)? {
            Lookup::Found(path) => parse_file(&path, parse).map(Some),
            Lookup::Absent => Ok(None),
            Lookup::Unknown(_) => {
                eprintln!("the Hub cannot be reached, and its cache has no {name}; going without");
                Ok(None)
            }
        }
    }

    /// The tokenizer, without the truncation and padding that training may have left in its file.
    pub fn tokenizer(&self) -> Result<Tokenizer> {
        let mut tokenizer = self.read("tokenizer.json", Tokenizer::from_bytes)?;
        tokenizer.with_padding(None).with_truncation(None)?;
        Ok(tokenizer)
    }

    /// The model as the user named it.
    pub fn name(&self) -> String {
        match self {
            Self::Folder(folder) => folder.display().to_string(),
            Self::Hub(hub) => hub.model.clone(),
        }
    }

    fn find(&self, name: &str) -> Result<Lookup> {
        match self {
            Self::Folder(folder) if folder.join(name).exists() => {
                Ok(Lookup::Found(folder.join(name)))
            }
            Self::Folder(_) => Ok(Lookup::Absent),
            Self::Hub(hub) => hub.find(name),
        }
    }
}

fn parse_file<T>(path: &Path, parse: impl FnOnce(Vec<u8>) -> Result<T>) -> Result<T> {
    let parsed = std::fs::read(path).map_err(Into::into).and_then(parse);
    Ok(parsed.map_err(|error| format!("{}: {error}", path.display()))?)
}
