//! Reads the values of a `config.json`, with errors that name the key.

use super::Result;
use serde_json::Value;

/// A JSON object, in which a missing key reads as `null`.
pub struct Settings(pub Value);

impl Settings {
    pub fn parse(text: &[u8]) -> Result<Self> {
        Ok(Self(serde_json::from_slice(text)?))
    }

    /// Parses the configuration of a model of this type.
    pub fn of_model(text: &[u8], model_type: &str) -> Result<Self> {
        let settings = Self::parse(text)?;
        match &settings.0["model_type"] {
            found if found == model_type => Ok(settings),
            found => Err(format!("`model_type` is {found}, not {model_type:?}").into()),
        }
    }

    /// Refuses a key that is present with any other value.
    pub fn support_only(&self, key: &str, supported: impl Into<Value>) -> Result<()> {
        let supported = supported.into();
        let is_supported = |found: &Value| match found {
            Value::Null => supported == false,
            Value::Number(number) => number.as_f64() == supported.as_f64(),
            _ => *found == supported,
        };
        match self.0.get(key).filter(|found| !is_supported(found)) {
            Some(found) => Err(format!("`{key}` is {found}; only {supported} is supported").into()),
            None => Ok(()),
        }
    }

    pub fn size(&self, key: &str) -> Result<usize> {
        match self.0[key].as_u64().map(u32::try_from) {
            Some(Ok(size @ 1..)) => Ok(size as usize),
            _ => Err(format!("`{key}` is {}, not a positive 32-bit integer", self.0[key]).into()),
        }
    }

    pub fn size_or(&self, key: &str, default: usize) -> Result<usize> {
        match self.0[key] {
            Value::Null => Ok(default),
            _ => self.size(key),
        }
    }

    pub fn positive(&self, key: &str) -> Result<f64> {
        match self.0[key].as_f64() {
            Some(number) if number > 0.0 && number <= f32::MAX.into() => Ok(number),
            _ => Err(format!("`{key}` is {}, not a positive 32-bit number", self.0[key]).into()),
        }
    }
}
