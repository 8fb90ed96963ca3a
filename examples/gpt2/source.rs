//! Finds a model's files, in a folder or on the Hugging Face Hub.

use crate::Result;
use hf_hub::{HFClientSync, HFRepositorySync, RepoTypeModel};
use std::path::{Path, PathBuf};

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
    pub fn read<T>(&self, name: &str, parse: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
        let path =
            match self {
                Self::Folder(folder) => folder.join(name),
                Self::Hub(model, repo) => repo.download_file().filename(name).send().map_err(
                    |error| {
                        format!(
                            "`{model}` is no folder, and the Hub did not give its {name}: {error}"
                        )
                    },
                )?,
            };
        let parsed = std::fs::read(&path)
            .map_err(Into::into)
            .and_then(|bytes| parse(&bytes));
        parsed.map_err(|error| format!("{}: {error}", path.display()).into())
    }
}
