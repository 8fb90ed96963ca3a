//! Turns prompts into tokens, and prints tokens as they arrive.

use crate::batch::Token;
use crate::pretrained::{Result, Settings, Source};
use minijinja::{Environment, context};
use std::io::Write;
use tokenizers::Tokenizer;

/// The tokens of each prompt. Unless `is_raw`, each is a user's message in the model's chat
/// template, if it has one.
pub fn encode(
    source: &Source,
    tokenizer: &Tokenizer,
    prompts: &[String],
    is_raw: bool,
) -> Result<Vec<Vec<u32>>> {
    let chat = if is_raw { None } else { Chat::read(source)? };
    let encode = |prompt: &String| {
        // A template writes the special tokens itself.
        let encoded = match &chat {
            Some(chat) => tokenizer.encode(chat.render(prompt)?, false)?,
            None => tokenizer.encode(prompt.as_str(), true)?,
        };
        Ok(encoded.get_ids().to_vec())
    };
    prompts.iter().map(encode).collect()
}

struct Chat {
    template: String,
    settings: serde_json::Value,
}

impl Chat {
    fn read(source: &Source) -> Result<Option<Self>> {
        let settings =
            source.read_if_present("tokenizer_config.json", |it| Settings::parse(&it))?;
        let settings = settings.map(|it| it.0).unwrap_or_default();
        let template = match settings["chat_template"].as_str() {
            Some(template) => Some(template.to_owned()),
            None => {
                source.read_if_present("chat_template.jinja", |it| Ok(String::from_utf8(it)?))?
            }
        };
        Ok(template.map(|template| Self { template, settings }))
    }

    fn render(&self, prompt: &str) -> Result<String> {
        let mut jinja = Environment::new();
        jinja.set_trim_blocks(true);
        jinja.set_lstrip_blocks(true);
        jinja.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        let special = |key| {
            self.settings[key]
                .get("content")
                .unwrap_or(&self.settings[key])
                .as_str()
        };
        let values = context! {
            messages => [context! { role => "user", content => prompt }],
            add_generation_prompt => true,
            bos_token => special("bos_token").unwrap_or_default(),
            eos_token => special("eos_token").unwrap_or_default(),
        };
        jinja.render_str(&self.template, values).map_err(|error| {
            format!("the model's chat template failed ({error}); `--raw` goes without it").into()
        })
    }
}

/// Prints one request token by token, or several line by line with their numbers in front. Without
/// a tokenizer it prints ids.
pub fn printer(
    tokenizer: Option<&Tokenizer>,
    requests: usize,
) -> impl FnMut(&Token<'_>) -> Result<()> {
    let start = |_| (tokenizer.map(|it| it.decode_stream(true)), String::new());
    let mut streams: Vec<_> = (0..requests).map(start).collect();
    move |token| {
        let (decoder, pending) = &mut streams[token.request];
        *pending += &match decoder {
            Some(decoder) => decoder.step(token.id)?.unwrap_or_default(),
            None => format!("{} ", token.id),
        };
        if token.is_last {
            pending.push('\n');
        }
        let mut stdout = std::io::stdout().lock();
        if requests == 1 {
            write!(stdout, "{}", std::mem::take(pending))?;
        }
        while let Some(end) = pending.find('\n') {
            write!(
                stdout,
                "[{}] {}",
                token.request,
                pending.drain(..=end).as_str()
            )?;
        }
        Ok(stdout.flush()?)
    }
}
