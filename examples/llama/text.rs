//! Turns prompts into tokens, and prints tokens as they arrive.

use crate::batch::Token;
use crate::pretrained::{Result, Settings, Source};
use minijinja::{Environment, ErrorKind, context};
use serde_json::Value;
use std::collections::BTreeMap;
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
    settings: Value,
}

impl Chat {
    fn read(source: &Source) -> Result<Option<Self>> {
        let settings =
            source.read_if_present("tokenizer_config.json", |it| Settings::parse(&it))?;
        let settings = settings.map(|it| it.0).unwrap_or_default();
        let file = source.read_if_present("chat_template.jinja", |it| Ok(String::from_utf8(it)?));
        let template = match (file?, &settings["chat_template"]) {
            (Some(template), _) => template,
            (None, Value::Null) => return Ok(None),
            (None, Value::String(template)) => template.clone(),
            (None, named) => {
                let mut named = named.as_array().into_iter().flatten();
                let default = named.find(|it| it["name"] == "default");
                let missing = "the model has no default chat template; `--raw` goes without one";
                let template = default.and_then(|it| it["template"].as_str());
                template.ok_or(missing)?.to_owned()
            }
        };
        Ok(Some(Self { template, settings }))
    }

    fn render(&self, prompt: &str) -> Result<String> {
        let mut jinja = Environment::new();
        jinja.set_trim_blocks(true);
        jinja.set_lstrip_blocks(true);
        jinja.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        jinja.add_function("strftime_now", strftime_now);
        jinja.add_function("raise_exception", raise_exception);
        let settings = self.settings.as_object().into_iter().flatten();
        let special_tokens: BTreeMap<_, _> = settings
            .filter(|(key, _)| key.ends_with("_token"))
            .filter_map(|(key, token)| Some((key, token.get("content").unwrap_or(token).as_str()?)))
            .collect();
        let values = context! {
            messages => [context! { role => "user", content => prompt }],
            add_generation_prompt => true,
            tools => (),
            documents => (),
            ..minijinja::Value::from_serialize(special_tokens)
        };
        jinja.render_str(&self.template, values).map_err(|error| {
            format!("the model's chat template failed ({error}); `--raw` goes without it").into()
        })
    }
}

/// The local time in a format of C's `strftime`. Llama 3's templates put the date in their prompt.
fn strftime_now(format: &str) -> std::result::Result<String, minijinja::Error> {
    jiff::fmt::strtime::format(format, &jiff::ZonedDateTime::now()).or_else(|error| {
        raise_exception(format!("`strftime_now` cannot write {format:?}: {error}"))
    })
}

/// How a template refuses a conversation.
fn raise_exception(message: String) -> std::result::Result<String, minijinja::Error> {
    Err(minijinja::Error::new(ErrorKind::InvalidOperation, message))
}

/// Prints one request token by token, or several line by line with their numbers in front. Without
/// a tokenizer it prints ids.
pub fn printer(
    tokenizer: Option<&Tokenizer>,
    requests: usize,
    mut output: impl Write,
) -> impl FnMut(&Token<'_>) -> Result<()> {
    let start = |_| (tokenizer.map(decoder), String::new());
    let mut streams: Vec<_> = (0..requests).map(start).collect();
    move |token| {
        let (decoder, pending) = &mut streams[token.request];
        *pending += &match decoder {
            Some(decoder) => decoder(token.id)?,
            None => format!("{} ", token.id),
        };
        if token.is_last {
            pending.push('\n');
        }
        if requests == 1 {
            write!(output, "{}", std::mem::take(pending))?;
        }
        while let Some(end) = pending.find('\n') {
            write!(
                output,
                "[{}] {}",
                token.request,
                pending.drain(..=end).as_str()
            )?;
        }
        Ok(output.flush()?)
    }
}

/// Gives the text that each further token adds.
fn decoder(tokenizer: &Tokenizer) -> impl FnMut(u32) -> Result<String> {
    let mut stream = tokenizer.decode_stream(true);
    move |id| match stream.step(id) {
        Ok(text) => Ok(text.unwrap_or_default()),
        // A byte that is no UTF-8 also changes how the bytes before it decode, which are printed.
        Err(_) => {
            stream = tokenizer.decode_stream(true);
            Ok(format!("\u{fffd}{}", stream.step(id)?.unwrap_or_default()))
        }
    }
}
