//! What a variable holds when its module has just been loaded, for a host that loads no module.

mod cpp;
mod cubin;

use crate::error::{Result, error};
use crate::{Code, Unit, ptx};

/// The host stands in for an H100.
const ARCHITECTURE: u32 = 90;

impl Unit<'_> {
    /// The first bytes of one of the unit's variables; the rest are zeros. Source is only compiled
    /// if its text may give the variable an initializer, so most need no compiler.
    pub fn initial_bytes(&self, variable: usize) -> Result<Vec<u8>> {
        let declared = &self.variables[variable];
        if let Code::Source(source) = self.code {
            let headers = source.headers.iter().map(|header| header.1);
            if cpp::is_surely_zero(declared.cuda_name, headers.chain([source.text])) {
                return Ok(Vec::new());
            }
        }
        let image = self.compile(ARCHITECTURE)?;
        let symbol = &image.variables[variable];
        let bytes = match (self.code, &image.ptx) {
            (Code::Cubin(binary), _) => cubin::initial_bytes(binary, symbol),
            (_, text) => text
                .as_deref()
                .and_then(|it| ptx::initial_bytes(it, symbol)),
        };
        bytes
            .filter(|it| it.len() <= declared.bytes())
            .ok_or_else(|| {
                error!(
                    Compile,
                    "`{}` has no variable `{symbol}` of at most {} bytes whose initializer is only \
                 numbers",
                    self.path,
                    declared.bytes()
                )
            })
    }
}
