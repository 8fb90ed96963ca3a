//! Prompts and printing, with a tokenizer that has a few letters and falls back to bytes.

use crate::batch::Token;
use crate::pretrained::{Result, Source};
use crate::text;
use serde_json::{Value, json};
use std::fs;
use tempfile::TempDir;

/// A token's id is its place here.
const TOKENS: [&str; 5] = ["a", "b", "c", "<0x0A>", "<0xC3>"];

fn saved(settings: Value) -> Result<(TempDir, Source)> {
    let folder = tempfile::tempdir()?;
    let tokenizer = json!({
        "truncation": {"max_length": 2, "strategy": "LongestFirst", "stride": 0},
        "padding": {
            "strategy": {"Fixed": 8}, "direction": "Right",
            "pad_id": 0, "pad_type_id": 0, "pad_token": "a",
        },
        "decoder": {"type": "ByteFallback"},
        "model": {
            "type": "BPE", "merges": [],
            "vocab": Value::from_iter(TOKENS.into_iter().zip(0..)),
        },
    });
    for (name, content) in [("tokenizer", tokenizer), ("tokenizer_config", settings)] {
        let path = folder.path().join(format!("{name}.json"));
        fs::write(path, content.to_string())?;
    }
    let source = Source::Folder(folder.path().into());
    Ok((folder, source))
}

fn encode(source: &Source, prompt: &str) -> Result<Vec<u32>> {
    Ok(text::encode(source, &source.tokenizer()?, &[prompt.into()], false)?.concat())
}

#[test]
fn a_prompt_is_neither_cut_nor_padded() -> Result<()> {
    assert_eq!(encode(&saved(json!({}))?.1, "cbab")?, [2, 1, 0, 1]);
    Ok(())
}

#[test]
fn the_template_is_the_file_or_else_the_default() -> Result<()> {
    let (folder, source) = saved(json!({"chat_template": [
        {"name": "tool_use", "template": "a"},
        {"name": "default", "template": "b{{ messages[0].content }}"},
    ]}))?;
    assert_eq!(encode(&source, "c")?, [1, 2]);
    fs::write(folder.path().join("chat_template.jinja"), "cc")?;
    assert_eq!(encode(&source, "a")?, [2, 2]);

    let (_folder, source) = saved(json!({"chat_template": []}))?;
    let error = encode(&source, "a").unwrap_err().to_string();
    assert!(error.contains("no default chat template"), "{error}");
    Ok(())
}

#[test]
fn a_template_sees_the_special_tokens_and_no_tools() -> Result<()> {
    let (_folder, source) = saved(json!({
        "chat_template": "{{ bos_token }}{% if tools is not none %}a{% endif %}{{ pad_token }}",
        "bos_token": {"content": "b"}, "pad_token": "c",
    }))?;
    assert_eq!(encode(&source, "a")?, [1, 2]);
    Ok(())
}

#[test]
fn a_template_can_ask_for_the_date() -> Result<()> {
    let template = format!(
        "{{% if strftime_now is defined and strftime_now('%d %b %Y')[-4:] | int >= {} %}}b\
         {{% endif %}}",
        jiff::ZonedDateTime::now().year()
    );
    let (_folder, source) = saved(json!({"chat_template": template}))?;
    assert_eq!(encode(&source, "a")?, [1]);
    Ok(())
}

#[test]
fn a_template_can_refuse_with_its_own_words() -> Result<()> {
    let (_folder, source) = saved(json!({"chat_template":
        "{% if messages[0].content == 'a' %}{{ raise_exception('Say more.') }}{% endif %}c",
    }))?;
    assert_eq!(encode(&source, "b")?, [2]);
    let error = encode(&source, "a").unwrap_err().to_string();
    assert!(error.contains("Say more."), "{error}");
    Ok(())
}

#[test]
fn a_stray_byte_is_printed_as_a_replacement() -> Result<()> {
    let (tokenizer, mut printed) = (saved(json!({}))?.1.tokenizer()?, Vec::new());
    let mut print = text::printer(Some(&tokenizer), 1, &mut printed);
    for id in [0, 3, 4, 1, 2] {
        print(&Token {
            request: 0,
            id,
            is_last: id == 2,
            batch_size: 1,
            logits: None,
        })?;
    }
    drop(print);
    assert_eq!(String::from_utf8(printed)?, "a\n\u{fffd}bc\n");
    Ok(())
}
