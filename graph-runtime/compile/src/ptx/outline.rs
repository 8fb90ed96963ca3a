//! What a PTX module says of itself: its version, its target, and the sizes of its parameters.

use super::Module;
use super::lex::Token;

impl Module<'_> {
    /// The architecture after `.target`, such as `sm_90a`.
    pub fn target(&self) -> Option<&str> {
        let mut rest = self.tokens.iter().skip_while(|it| it.text != ".target");
        Some(rest.nth(1)?.text)
    }

    /// Whether it has this instruction with any modifier. A mere name has no modifier.
    pub fn uses(&self, instruction: &str) -> bool {
        self.tokens.windows(2).any(|pair| {
            pair[0].text == instruction
                && pair[1].text.starts_with('.')
                && pair[1].start == pair[0].end()
        })
    }
}

/// The sizes in a parameter list, which comes with its parentheses or is missing. `None` if any of
/// them is not understood.
pub(super) fn parameter_sizes(list: &[Token<'_>]) -> Option<Vec<usize>> {
    let parameters = list.split(|token| matches!(token.text, "(" | "," | ")"));
    let parameters = parameters.filter(|parameter| !parameter.is_empty());
    parameters.map(size_of).collect()
}

/// The size of a parameter such as `.param .align 8 .b8 name[24]`.
fn size_of(parameter: &[Token<'_>]) -> Option<usize> {
    let count = match parameter {
        _ if parameter.iter().any(|token| token.text.starts_with(".v")) => return None,
        [.., open, count, close] if (open.text, close.text) == ("[", "]") => {
            count.text.parse().ok()?
        }
        _ => 1,
    };
    parameter.iter().find_map(element_bytes)?.checked_mul(count)
}

/// The size of a type such as `.u32`.
pub(super) fn element_bytes(of: &Token<'_>) -> Option<usize> {
    let bits = of
        .text
        .strip_prefix('.')?
        .strip_prefix(['b', 'u', 's', 'f'])?;
    Some(bits.parse::<usize>().ok()? / 8)
}

/// The newest PTX that a driver such as 12040 takes.
fn newest_version(driver_version: i32) -> (i32, i32) {
    match (driver_version / 1000, driver_version % 1000 / 10) {
        // CUDA 12.6 brought no new PTX.
        (12, minor @ 6..) => (8, minor - 1),
        (major, minor) => (major - 4, minor),
    }
}

/// `ptx` with the driver's `.version`, if its own is newer. A new compiler writes its own version
/// on code that seldom needs it, and the assembler still refuses any instruction that it lacks.
pub fn for_driver(ptx: &str, driver_version: i32) -> Option<String> {
    let number = version(ptx)?;
    let (major, minor) = number.split_once('.')?;
    let newest = newest_version(driver_version);
    let start = number.as_ptr().addr() - ptx.as_ptr().addr();
    let before = &ptx[..start];
    let after = &ptx[start + number.len()..];
    ((major.parse().ok()?, minor.parse().ok()?) > newest)
        .then(|| format!("{before}{}.{}{after}", newest.0, newest.1))
}

fn version(ptx: &str) -> Option<&str> {
    let mut lines = ptx.lines().map(str::trim_start);
    lines
        .find_map(|line| line.strip_prefix(".version"))?
        .split_whitespace()
        .next()
}

/// The toolkit that wrote `ptx`, such as "CUDA 13.0", or else its PTX version.
pub(crate) fn origin(ptx: &str) -> String {
    let release = ptx.split_once("Cuda compilation tools, release ");
    match release.and_then(|(_, rest)| rest.split_once(',')) {
        Some((release, _)) => format!("CUDA {release}"),
        None => format!("PTX {}", version(ptx).unwrap_or("of an unknown version")),
    }
}
