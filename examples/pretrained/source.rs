//! Finds a model's files, in a folder or on the Hugging Face Hub.

use super::Result;
use hf_hub::{HFClientSync, HFError, HFRepositorySync, RepoTypeModel};
use std::path::{Path, PathBuf};
use tokenizers::Tokenizer;

/// Where a model's files are.
pub enum Source {
    Folder(PathBuf),
    Hub(String, HFRepositorySync<RepoTypeModel>),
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
        let (owner, name) = hf_hub::split_id(model);
        let repo = HFClientSync::new()?.model(owner, name);
        Ok(Self::Hub(model.to_owned(), repo))
    }

    /// Parses the file `name`, downloading it first if need be. An error names the file.
    pub fn read<T>(&self, name: &str, parse: impl FnOnce(Vec<u8>) -> Result<T>) -> Result<T> {
        let found = self.read_if_present(name, parse)?;
        found.ok_or_else(|| format!("{} has no {name}", self.name()).into())
    }

    /// As [`read`](Self::read), for a file that not every model has.
    pub fn read_if_present<T>(
        &self,
        name: &str,
        parse: impl FnOnce(Vec<u8>) -> Result<T>,
    ) -> Result<Option<T>> {
        let Some(path) = self.find(name)? else {
            return Ok(None);
        };
        let parsed = std::fs::read(&path).map_err(Into::into).and_then(parse);
        Ok(Some(
            parsed.map_err(|error| format!("{}: {error}", path.display()))?,
        ))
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
            Self::Hub(model, _) => model.clone(),
        }
    }

    fn find(&self, name: &str) -> Result<Option<PathBuf>> {
        match self {
            Self::Folder(folder) => Ok(Some(folder.join(name)).filter(|path| path.exists())),
            Self::Hub(model, repo) => match repo.download_file().filename(name).send() {
                Ok(path) => Ok(Some(path)),
                Err(HFError::EntryNotFound { .. }) => Ok(None),
                Err(error) => Err(format!(
                    "`{model}` is no folder, and the Hub did not give its {name}: {error}"
                )
                .into()),
            },
        }
    }
}
