//! A model on the Hugging Face Hub. The network is used only for files that the Hub's cache lacks.

use super::Result;
use hf_hub::{HFClientSync, HFError, HFRepositorySync, HFResult, RepoTypeModel};
use std::cell::OnceCell;
use std::path::PathBuf;

/// One commit of a model, so that all of its files belong together.
pub struct Hub {
    pub model: String,
    repository: HFRepositorySync<RepoTypeModel>,
    commit: String,
    /// Why a request got no answer. No further request is made after that.
    outage: OnceCell<String>,
}

/// What looking for a file gave.
pub enum Lookup {
    Found(PathBuf),
    /// The model has no such file.
    Absent,
    /// The file is not in the cache, and the Hub cannot be reached, for this reason.
    Unknown(String),
}

impl Hub {
    /// Takes the commit whose `config.json` is in the cache, or else the latest.
    pub fn open(client: &HFClientSync, model: &str) -> Result<Self> {
        let (owner, name) = hf_hub::split_id(model);
        let repository = client.model(owner, name);
        let config = |is_cached| fetch(&repository, "main", "config.json", is_cached);
        let config = config(true).or_else(|_| config(false)).map_err(|error| {
            format!("`{model}` is no folder, and the Hub did not give its config.json: {error}")
        })?;
        // The cache keeps a commit's files in a folder of that name.
        let commit = config.parent().and_then(|folder| folder.file_name());
        Ok(Self {
            model: model.to_owned(),
            commit: commit.unwrap_or_default().display().to_string(),
            repository,
            outage: OnceCell::new(),
        })
    }

    /// Finds a file in the cache, or downloads it there.
    pub fn find(&self, file: &str) -> Result<Lookup> {
        let fetch = |is_cached| fetch(&self.repository, &self.commit, file, is_cached);
        let fetched = match (fetch(true), self.outage.get()) {
            (Err(HFError::LocalEntryNotFound { .. }), None) => fetch(false),
            (Err(HFError::LocalEntryNotFound { .. }), Some(outage)) => {
                return Ok(Lookup::Unknown(outage.clone()));
            }
            (cached, _) => cached,
        };
        match fetched {
            Ok(path) => Ok(Lookup::Found(path)),
            Err(HFError::EntryNotFound { .. }) => Ok(Lookup::Absent),
            Err(HFError::Request { source, .. }) if source.is_request() => {
                let outage = self.outage.get_or_init(|| source.to_string());
                Ok(Lookup::Unknown(outage.clone()))
            }
            Err(error) => {
                Err(format!("the Hub did not give {file} of `{}`: {error}", self.model).into())
            }
        }
    }
}

fn fetch(
    repository: &HFRepositorySync<RepoTypeModel>,
    revision: &str,
    file: &str,
    is_cached: bool,
) -> HFResult<PathBuf> {
    let download = repository.download_file().filename(file);
    download
        .revision(revision)
        .local_files_only(is_cached)
        .send()
}
