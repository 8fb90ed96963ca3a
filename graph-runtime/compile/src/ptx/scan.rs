//! Finds the functions of a PTX module, and decides from an allow-list which may start early.

use super::flow::Flow;
use super::lex::Token;
use super::{control, outline, prologue};
use std::ops::Range;

/// Instructions that are correct after `griddepcontrol.wait`, and that ptxas does not move above
/// it.
const INSTRUCTIONS: &str = "abs activemask add addc alloca and atom bar barrier bfe bfi bfind bmsk \
    bra brev brkpt brx call clz cnot copysign cos cp cvt cvta div dp2a dp4a elect ex2 exit fence \
    fma fns isspacep ld ldmatrix lg2 lop3 mad mad24 madc match max mbarrier membar min mma mov \
    movmatrix mul mul24 nanosleep neg not or popc prefetch prmt rcp red redux rem ret rsqrt sad \
    selp set setp shf shfl shl shr sin slct sqrt st stackrestore stacksave stmatrix sub subc szext \
    tanh testp trap vabsdiff vabsdiff2 vabsdiff4 vadd vadd2 vadd4 vavrg2 vavrg4 vmad vmax vmax2 \
    vmax4 vmin vmin2 vmin4 vote vset vset2 vset4 vshl vshr vsub vsub2 vsub4 wgmma wmma xor";
pub(super) const DECLARATIONS: [&str; 6] = [
    ".reg",
    ".local",
    ".shared",
    ".param",
    ".pragma",
    ".branchtargets",
];
/// Tensor maps and bulk copies, clusters, and the registers of grid barriers.
const FORBIDDEN_PARTS: [&str; 4] = [".tensor", ".bulk", "cluster", "%envreg"];
/// What `assert` calls. It never returns.
pub(super) const ASSERT: &str = "__assertfail";

pub(crate) struct Function<'a> {
    pub name: Token<'a>,
    pub is_entry: bool,
    /// From `.entry` or `.func` to the closing brace.
    pub span: Range<usize>,
    /// Where a variant's wait goes.
    pub wait_at: usize,
    /// The sizes of its parameters, where they are understood.
    pub sizes: Option<Vec<usize>>,
    pub first_parameter: Option<&'a str>,
    /// Where a variant's further parameter goes, and its text.
    pub control: (usize, String),
    /// The first word of the function itself, leaving its callees aside, that is not allowed.
    pub forbidden: Option<&'a str>,
    pub reads_constants: bool,
    pub callees: Vec<&'a str>,
    /// The `.nc` of each read-only load.
    pub read_only_loads: Vec<Range<usize>>,
    pub flow: Vec<Flow<'a>>,
    /// The block size of its `.reqntid`.
    pub required_block: Option<[u32; 3]>,
}

/// The index just past the bracket that closes the one at `open`.
fn skip_group(tokens: &[Token<'_>], open: usize, brackets: [&str; 2]) -> Option<usize> {
    let mut depth = 0usize;
    for (index, token) in tokens.iter().enumerate().skip(open) {
        depth += usize::from(token.text == brackets[0]);
        depth = depth.checked_sub(usize::from(token.text == brackets[1]))?;
        if depth == 0 {
            return Some(index + 1);
        }
    }
    None
}

fn skip_parentheses(tokens: &[Token<'_>], at: usize) -> Option<usize> {
    if tokens.get(at)?.text == "(" {
        skip_group(tokens, at, ["(", ")"])
    } else {
        Some(at)
    }
}

/// Every function that has a body, or `None` if the module's structure is not understood.
pub(super) fn functions<'a>(tokens: &[Token<'a>]) -> Option<Vec<Function<'a>>> {
    let mut functions = Vec::new();
    let mut at = 0;
    while let Some(token) = tokens.get(at) {
        if !matches!(token.text, ".entry" | ".func") {
            at += 1;
            continue;
        }
        let name = skip_parentheses(tokens, at + 1)?;
        // A prototype ends at a semicolon or where the next function begins.
        let ends_header = |token: &Token<'_>| matches!(token.text, "{" | ";" | ".entry" | ".func");
        let open = name + tokens[name..].iter().position(ends_header)?;
        if tokens[open].text != "{" || open == name {
            at = open.max(at + 1);
            continue;
        }
        let close = skip_group(tokens, open, ["{", "}"])? - 1;
        let end_of_list = skip_parentheses(tokens, name + 1)?;
        let mut function = Function {
            name: tokens[name],
            is_entry: token.text == ".entry",
            span: token.start..tokens[close].end(),
            wait_at: prologue::end_of_arithmetic(&tokens[open + 1..close])
                .unwrap_or(tokens[open].end()),
            sizes: outline::parameter_sizes(&tokens[name + 1..end_of_list]),
            first_parameter: prologue::first_parameter(&tokens[name + 1..open]),
            control: control::declaration(&tokens[name..end_of_list])?,
            forbidden: None,
            reads_constants: tokens[open..close]
                .iter()
                .any(|token| token.text == ".const"),
            callees: Vec::new(),
            read_only_loads: Vec::new(),
            flow: Vec::new(),
            required_block: required_block(&tokens[name + 1..open]),
        };
        let odd_name = Some(&tokens[name]).filter(|name| name.text.starts_with('.'));
        let forbidden = odd_name.or(tokens[name + 1..close].iter().find(|it| is_forbidden(it)));
        let stopped_at = function.scan_body(&tokens[open + 1..close]).err();
        function.forbidden = forbidden.map(|token| token.text).or(stopped_at);
        functions.push(function);
        at = close + 1;
    }
    Some(functions)
}

fn required_block(header: &[Token<'_>]) -> Option<[u32; 3]> {
    let start = header.iter().position(|token| token.text == ".reqntid")? + 1;
    let sides = header[start..].iter().filter(|token| token.text != ",");
    let sides = sides.take_while(|token| !token.text.starts_with('.'));
    let mut block = [1; 3];
    for (side, token) in block.iter_mut().zip(sides) {
        // A leading zero makes it octal or hexadecimal, which is left to the driver.
        *side = token
            .text
            .parse()
            .ok()
            .filter(|_| !token.text.starts_with('0'))?;
    }
    Some(block)
}

fn is_forbidden(token: &Token<'_>) -> bool {
    token.text.starts_with(['.', '%'])
        && FORBIDDEN_PARTS.iter().any(|part| token.text.contains(part))
}

impl<'a> Function<'a> {
    /// Fails with the first word of the first statement that is not on the allow-list.
    fn scan_body(&mut self, mut rest: &[Token<'a>]) -> Result<(), &'a str> {
        let mut is_predicated = false;
        while let Some(first) = rest.first() {
            is_predicated |= first.text == "@";
            let len = match (first.text, rest.get(1).map(|token| token.text)) {
                ("{" | "}" | ";", _) => 1,
                (label, Some(":")) => {
                    self.flow.push(Flow::Label(label));
                    2
                }
                ("@", Some("!")) => 3,
                ("@", _) => 2,
                // It has no semicolon, and ends with a file, a line and a column.
                (".loc", _) if rest.get(4).is_some_and(|token| token.text == ",") => {
                    rest.iter()
                        .position(|token| token.text == "inlined_at")
                        .ok_or(first.text)?
                        + 4
                }
                (".loc", _) => 4,
                _ => {
                    let len = rest
                        .iter()
                        .position(|token| token.text == ";")
                        .ok_or(first.text)?;
                    self.scan_statement(&rest[..len], std::mem::take(&mut is_predicated))
                        .ok_or(first.text)?;
                    len
                }
            };
            rest = rest.get(len..).ok_or(first.text)?;
        }
        Ok(())
    }

    fn scan_statement(&mut self, statement: &[Token<'a>], is_predicated: bool) -> Option<()> {
        let (opcode, rest) = statement.split_first()?;
        if DECLARATIONS.contains(&opcode.text) {
            return Some(());
        }
        INSTRUCTIONS
            .split(' ')
            .find(|&allowed| allowed == opcode.text)?;
        let modifiers = rest
            .iter()
            .take_while(|token| token.text.starts_with('.'))
            .count();
        let modifier = |name| {
            rest[..modifiers]
                .iter()
                .find(|token| token.text.starts_with(name))
        };
        let is_global = [".local", ".shared", ".param"]
            .into_iter()
            .all(|space| modifier(space).is_none());
        let flow = match opcode.text {
            "ld" if modifier(".nc").is_some() => {
                let read_only = rest[..modifiers].iter().filter(|token| token.text == ".nc");
                self.read_only_loads
                    .extend(read_only.map(|token| token.start..token.end()));
                Some(Flow::ReadOnlyLoad)
            }
            "ld" => modifier(".acquire")
                .or(modifier(".volatile"))
                .map(|_| Flow::Obstacle),
            "st" | "atom" | "red" => is_global.then_some(Flow::Obstacle),
            "wmma" => modifier(".store")
                .filter(|_| is_global)
                .map(|_| Flow::Obstacle),
            "bar" | "barrier" | "mbarrier" | "membar" | "fence" => Some(Flow::Obstacle),
            "bra" => Some(Flow::Jump(Some(rest.last()?.text))),
            "brx" => Some(Flow::Jump(None)),
            // The target of an indirect call is a register, which names no known function.
            "call" => {
                let after_results = &rest[skip_parentheses(rest, modifiers)?..];
                let target = after_results.iter().find(|token| token.text != ",")?;
                self.callees.push(target.text);
                (target.text != ASSERT).then_some(Flow::Obstacle)
            }
            _ => None,
        };
        self.flow.extend(flow);
        if !is_predicated && matches!(opcode.text, "bra" | "brx" | "ret" | "exit" | "trap") {
            self.flow.push(Flow::Stop);
        }
        Some(())
    }
}
