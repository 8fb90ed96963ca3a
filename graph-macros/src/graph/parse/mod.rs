//! Sorts a function's statements into host code and the forms of the stream language.

mod calls;
mod changes;
mod closures;
mod conditional;
mod holes;
mod host;
mod macros;
mod references;
mod streams;
mod variables;

pub use variables::Variables;

use super::forms;
use super::model::*;
use super::operation;
use super::reborrow::reborrow;
use crate::support::{Errors, local, name_of};
use proc_macro2::{Ident, Span, TokenTree};
use quote::{ToTokens, quote};
use std::collections::BTreeMap;
use syn::spanned::Spanned;
use syn::{Attribute, Block, Expr, Pat, Stmt};

pub fn body(header: &Header, block: Block, errors: &mut Errors) -> ParsedBody {
    let spellings = spellings(&block);
    let mut sites_name = "SITES".to_owned();
    while spellings.contains_key(&sites_name) {
        sites_name.push('_');
    }
    let references = references::parameters(header, &block);
    let mut parser = Parser {
        header,
        errors,
        references,
        variables: Variables::parameters(&header.signature),
        changes: Vec::new(),
        sites: Vec::new(),
        named_streams: Vec::new(),
        uses_probes: false,
        has_temporaries: false,
        copies_calls: false,
        name_counts: BTreeMap::new(),
    };
    let stream = header.streams.is_empty().then_some(Stream {
        index: 0,
        lane: None,
    });
    let body = parser.block(
        block.stmts,
        &Placement {
            stream,
            in_closure: false,
        },
        header.result.is_some(),
    );
    let Parser {
        sites,
        named_streams,
        uses_probes,
        has_temporaries,
        copies_calls,
        ..
    } = parser;
    ParsedBody {
        body,
        sites,
        named_streams,
        uses_probes,
        has_temporaries,
        copies_calls,
        sites_name: Ident::new(&sites_name, Span::call_site()),
        spellings,
        resolved_uses: BTreeMap::new(),
    }
}

/// Counts identifiers, and also the words in literals, since `"{event:?}"` can use a variable.
fn spellings(block: &Block) -> BTreeMap<String, usize> {
    let (mut counts, mut unread) = (BTreeMap::new(), vec![block.to_token_stream()]);
    let mut count = |word: &str| *counts.entry(word.to_owned()).or_default() += 1;
    while let Some(tokens) = unread.pop() {
        for token in tokens {
            match token {
                TokenTree::Ident(ident) => count(&name_of(&ident)),
                TokenTree::Literal(literal) => (literal.to_string())
                    .split(|letter: char| !letter.is_alphanumeric() && letter != '_')
                    .for_each(&mut count),
                TokenTree::Group(group) => unread.push(group.stream()),
                TokenTree::Punct(_) => {}
            }
        }
    }
    counts
}

struct Parser<'a> {
    header: &'a Header,
    errors: &'a mut Errors,
    references: References,
    variables: Variables,
    /// What may change something that outlives the call, in the statement that is being parsed.
    changes: Vec<changes::Change>,
    sites: Vec<Site>,
    named_streams: Vec<usize>,
    uses_probes: bool,
    has_temporaries: bool,
    copies_calls: bool,
    /// Numbers the variables and placeholders.
    name_counts: BTreeMap<&'static str, usize>,
}

#[derive(Clone)]
struct Placement {
    /// The stream that call statements are on; `None` in host code.
    stream: Option<Stream>,
    in_closure: bool,
}

impl Placement {
    fn host(&self) -> Self {
        Self {
            stream: None,
            ..*self
        }
    }
}

impl Parser<'_> {
    fn fresh(&mut self, prefix: &'static str) -> Ident {
        let count = self.name_counts.entry(prefix).or_default();
        *count += 1;
        local(&format!("{prefix}_{count}"))
    }

    fn site(&mut self, name: &str, stream: Option<usize>, span: Span) -> usize {
        let stream = stream.and_then(|index| self.header.streams.get(index));
        let priority = stream.and_then(|stream| stream.priority.clone());
        let stream = stream.map_or_else(String::new, |stream| name_of(&stream.name));
        self.sites.push(Site {
            name: name.to_owned(),
            stream,
            priority,
            span,
            is_used: true,
        });
        self.sites.len() - 1
    }

    /// With `yields`, the last expression is the block's value and so is not a statement.
    fn block(&mut self, statements: Vec<Stmt>, placement: &Placement, yields: bool) -> Body {
        let (mut body, count) = (Body::default(), statements.len());
        let scope = self.variables.start_scope();
        for (index, statement) in statements.into_iter().enumerate() {
            let is_last = index + 1 == count;
            let is_tail = match &statement {
                Stmt::Expr(_, semicolon) => is_last && semicolon.is_none(),
                Stmt::Macro(call) => is_last && call.semi_token.is_none(),
                Stmt::Local(_) | Stmt::Item(_) => false,
            };
            let is_value = yields && is_tail;
            // A closure cannot reach the recorder, so its changes count for the statement around it.
            if placement.in_closure {
                self.statement(statement, placement, is_value, &mut body);
                continue;
            }
            let start = body.0.len();
            let outer_changes = std::mem::take(&mut self.changes);
            self.statement(statement, placement, is_value, &mut body);
            let changes = std::mem::replace(&mut self.changes, outer_changes);
            let checks = changes.into_iter().map(|change| {
                let (site, call) = (self.site(&change.text, None, change.span), change.call);
                let kind = HostKind::ChangeCheck { site, call };
                Step::Host(HostStatement::verbatim(quote!(), kind)).into()
            });
            body.0.splice(start..start, checks);
        }
        self.variables.end_scope(scope);
        body
    }

    fn statement(
        &mut self,
        mut statement: Stmt,
        outer: &Placement,
        is_value: bool,
        body: &mut Body,
    ) {
        let attributes = forms::statement_attributes(&mut statement)
            .map(std::mem::take)
            .unwrap_or_default();
        let (annotations, others): (Vec<_>, Vec<_>) =
            attributes.into_iter().partition(forms::is_annotation);
        let is_scoped = matches!(statement, Stmt::Expr(..))
            || matches!(&statement, Stmt::Macro(call) if forms::is_macro(&call.mac, "wait"));
        let (inner, outer_attributes): (Vec<_>, Vec<_>) =
            others.into_iter().partition(|attribute| {
                !is_scoped || matches!(attribute.style, syn::AttrStyle::Inner(_))
            });
        if let Some(attributes) = forms::statement_attributes(&mut statement) {
            *attributes = inner;
        }
        if outer_attributes.is_empty() {
            return self.annotated(statement, annotations, outer, is_value, body);
        }
        // `#[cfg]` and the like must cover everything that the statement expands to.
        let mut inner = Body::default();
        self.annotated(statement, annotations, outer, is_value, &mut inner);
        let placeholder = self.fresh("__hole");
        let tokens = quote!(#(#outer_attributes)* { #placeholder });
        let holes = vec![(
            placeholder,
            Hole::Block {
                body: inner,
                role: BlockRole::Plain,
            },
        )];
        let kind = match outer_attributes.iter().any(forms::is_configuration) {
            true => HostKind::Other,
            false => HostKind::Block { is_unsafe: false },
        };
        let wrapper = HostStatement {
            code: UserCode { tokens, holes },
            kind,
        };
        body.push(Step::Host(wrapper));
    }

    fn annotated(
        &mut self,
        statement: Stmt,
        annotations: Vec<Attribute>,
        outer: &Placement,
        is_value: bool,
        body: &mut Body,
    ) {
        let (mut placement, mut placed, mut relaunch) = (outer.clone(), None::<Attribute>, None);
        for annotation in annotations {
            let is = |name| annotation.path().is_ident(name);
            if !is("stream") {
                self.errors.keep(annotation.meta.require_path_only());
            }
            if !is("host") && !self.is_outside_closure(outer, &annotation) {
                return body.push(Step::Host(self.discarded(&statement)));
            } else if is("relaunch") {
                relaunch = Some(annotation);
            } else if placed.is_some() {
                self.errors.at(
                    annotation,
                    "this statement already has a `#[stream]` or `#[host]`; keep one",
                );
            } else {
                placement.stream = is("stream").then(|| self.stream(annotation.parse_args(), body));
                placed = Some(annotation);
            }
        }
        let placed = placed.filter(|_| placement.stream.is_some());
        let relaunch = relaunch.filter(|relaunch| {
            let is_for = matches!(statement, Stmt::Expr(Expr::ForLoop(_), _));
            if !is_for {
                self.errors.at(
                    relaunch,
                    "`#[relaunch]` goes on a `for` loop; to stop early, `break` out of \
                     `for _ in 0..`",
                );
            }
            is_for
        });
        let step = match statement {
            Stmt::Macro(call) if forms::is_macro(&call.mac, "wait") => {
                self.wait(&call.mac, &placement, body)
            }
            Stmt::Expr(Expr::Macro(call), _) if forms::is_macro(&call.mac, "wait") => {
                self.wait(&call.mac, &placement, body)
            }
            Stmt::Expr(expr, _) if forms::device_condition(&expr).is_some() => {
                self.conditional(expr, &placement)
            }
            Stmt::Expr(expr, _)
                if operation::is_operation(&expr)
                    && placement.stream.is_some()
                    && (!is_value || placed.is_some()) =>
            {
                let stream = placement.stream.clone();
                stream.map(|stream| self.operation(expr, stream, &placement))
            }
            statement => {
                let is_control_flow =
                    matches!(&statement, Stmt::Expr(expr, _) if holes::is_control_flow(expr));
                if let Some(placed) = placed.filter(|_| !is_control_flow) {
                    self.errors.at(
                        placed,
                        "`#[stream]` goes on a call, block, loop, `if` or `match`; \
                         `let`, assignments, fields and macros are always host code",
                    );
                }
                let is_bare_block = matches!(&statement, Stmt::Expr(Expr::Block(block), _)
                    if block.label.is_none() && block.attrs.is_empty());
                let relaunch = relaunch.map(|relaunch| relaunch.span());
                let host = self.host_statement(statement, &placement, is_value, relaunch);
                if is_bare_block {
                    return push_block(host, body);
                }
                Some(Step::Host(host))
            }
        };
        step.into_iter().for_each(|step| body.push(step));
    }

    /// Stands in for a statement that was reported, and keeps the variables in it in use.
    fn discarded(&mut self, statement: &Stmt) -> HostStatement {
        let tokens = match statement {
            Stmt::Expr(expr, _) if operation::is_operation(expr) => {
                let mut expr = expr.clone();
                self.uses_probes |= reborrow(&mut expr, &self.references, &self.variables);
                quote!(let _ = #expr;)
            }
            _ => quote!(),
        };
        HostStatement::verbatim(tokens, HostKind::Other)
    }

    fn operation(&mut self, mut expr: Expr, stream: Stream, placement: &Placement) -> Step {
        let (name, accesses) = (operation::name(&expr), operation::accesses(&expr));
        let site = self.site(&name, Some(stream.index), expr.span());
        self.uses_probes |= reborrow(&mut expr, &self.references, &self.variables);
        let code = self.operation_code(expr, placement);
        Step::Operation(Operation {
            site,
            name,
            stream,
            code,
            accesses,
        })
    }
}

/// A block with no host code in it needs no braces, and its nodes read best without.
fn push_block(mut block: HostStatement, body: &mut Body) {
    let is_host = |statement: &Statement| matches!(statement.step, Step::Host(_));
    match &mut block.code.holes[..] {
        [(_, Hole::Block { body: inner, .. })] if !inner.0.iter().any(is_host) => {
            body.0.append(&mut inner.0);
        }
        _ => body.push(Step::Host(block)),
    }
}

/// The `name` of `let name = record!(..);`.
pub fn event_name(statement: &Stmt) -> Option<Ident> {
    let Stmt::Local(local) = statement else {
        return None;
    };
    forms::as_macro(&local.init.as_ref()?.expr, "record")?;
    match &local.pat {
        Pat::Ident(name)
            if name.mutability.is_none() && name.by_ref.is_none() && local.attrs.is_empty() =>
        {
            Some(name.ident.clone())
        }
        _ => None,
    }
}
