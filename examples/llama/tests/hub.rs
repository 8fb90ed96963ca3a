//! A model in the Hub's cache, with a Hub that never answers.

use super::tiny_model;
use crate::checkpoint;
use crate::config::Config;
use crate::pretrained::hub::Hub;
use crate::pretrained::{Result, Source};
use graph_runtime::Device;
use hf_hub::HFClient;
use serde_json::json;
use std::fs;
use std::net::TcpListener;
use std::path::Path;
use std::sync::mpsc::{Receiver, channel};
use tempfile::TempDir;

const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";

/// A cache that holds the tiny model as `a/b`, and knows that the model lacks the files `absent`.
fn cache(absent: &[&str]) -> Result<TempDir> {
    let cache = tempfile::tempdir()?;
    let model = cache.path().join("models--a--b");
    let [files, markers] = ["snapshots", ".no_exist"].map(|it| model.join(it).join(COMMIT));
    for folder in [&model.join("refs"), &files, &markers] {
        fs::create_dir_all(folder)?;
    }
    fs::write(model.join("refs/main"), COMMIT)?;
    fs::rename(tiny_model(json!({}))?.path(), &files)?;
    for file in absent {
        fs::write(markers.join(file), "")?;
    }
    Ok(cache)
}

/// Opens `a/b` with a Hub that hangs up on every request. The receiver gets an item for each.
fn open(cache: &Path) -> Result<(Source, Receiver<()>)> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let client = HFClient::builder()
        .endpoint(format!("http://{}", listener.local_addr()?))
        .cache_dir(cache)
        .retry_max_attempts(0)
        .build_sync()?;
    let (sender, requests) = channel();
    std::thread::spawn(move || listener.incoming().try_for_each(|_open| sender.send(())));
    Ok((Source::Hub(Hub::open(&client, "a/b")?), requests))
}

fn load(source: &Source) -> Result<usize> {
    let model = checkpoint::load(&Device::host(), source, &Config::read(source)?, 1, 8)?;
    Ok(model.vocabulary())
}

#[test]
fn a_model_that_was_used_before_needs_no_request() -> Result<()> {
    let cache = cache(&["generation_config.json", "model.safetensors"])?;
    let (source, requests) = open(cache.path())?;
    assert_eq!(load(&source)?, 48);
    assert_eq!(requests.try_iter().count(), 0);
    Ok(())
}

/// `hf download` does not note which files a model lacks.
#[test]
fn a_downloaded_model_loads_after_one_failed_request() -> Result<()> {
    let cache = cache(&[])?;
    let (source, requests) = open(cache.path())?;
    assert_eq!(load(&source)?, 48);
    assert_eq!(requests.try_iter().count(), 1);

    let error = source.tokenizer().unwrap_err().to_string();
    let expected = "tokenizer.json of a/b is not in the cache, and the Hub cannot be reached";
    assert!(error.starts_with(expected), "{error}");
    Ok(())
}
