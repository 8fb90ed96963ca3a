//! Sorts a function's statements into host code and the forms of the stream language.

mod conditional;
mod holes;
mod references;
mod streams;

use super::forms;
use super::model::*;
use super::operation;
use crate::support::{Errors, local, mentions, name_of};
use proc_macro2::{Ident, Span};
use quote::{ToTokens, quote};
use syn::spanned::Spanned;
use syn::{Attribute, Block, Expr, Pat, Stmt};

pub fn body(header: &Header, block: Block, errors: &mut Errors) -> Parsed {
    let taken = mentions(&block);
    let mut sites_name = "SITES".to_owned();
    while taken.contains(&sites_name) {
        sites_name.push('_');
    }
    let references = references::parameters(header, &block);
    let mut parser = Parser {
        header,
        errors,
        references,
        sites: Vec::new(),
        named_streams: Vec::new(),
        uses_probes: false,
        names: 0,
    };
    let stream = header.streams.is_empty().then_some(Stream {
        index: 0,
        lane: None,
    });
    let body = parser.block(
        block.stmts,
        &Context {
            stream,
            in_closure: false,
        },
        header.result.is_some(),
    );
    let Parser {
        sites,
        named_streams,
        uses_probes,
        ..
    } = parser;
    Parsed {
        body,
        sites,
        named_streams,
        uses_probes,
        sites_name: Ident::new(&sites_name, Span::call_site()),
    }
}

struct Parser<'a> {
    header: &'a Header,
    errors: &'a mut Errors,
    references: References,
    sites: Vec<Site>,
    named_streams: Vec<usize>,
    uses_probes: bool,
    /// Numbers the variables and placeholders.
    names: usize,
}

#[derive(Clone)]
struct Context {
    /// The stream that call statements are on; `None` in host code.
    stream: Option<Stream>,
    in_closure: bool,
}

impl Context {
    fn host(&self) -> Self {
        Self {
            stream: None,
            ..*self
        }
    }
}

impl Parser<'_> {
    fn fresh(&mut self, prefix: &str) -> Ident {
        self.names += 1;
        local(&format!("{prefix}_{}", self.names))
    }

    fn site(&mut self, name: &str, stream: Option<usize>, span: Span) -> usize {
        let stream = stream.and_then(|index| self.header.streams.get(index));
        let stream = stream.map_or_else(String::new, |stream| name_of(&stream.name));
        self.sites.push(Site {
            name: name.to_owned(),
            stream,
            span,
        });
        self.sites.len() - 1
    }

    /// With `yields`, the last expression is the block's value and so is not a statement.
    fn block(&mut self, statements: Vec<Stmt>, context: &Context, yields: bool) -> Body {
        let (mut body, count) = (Body::default(), statements.len());
        for (index, statement) in statements.into_iter().enumerate() {
            let is_value = yields && index + 1 == count && matches!(statement, Stmt::Expr(_, None));
            self.statement(statement, context, is_value, &mut body);
        }
        body
    }

    fn statement(&mut self, mut statement: Stmt, outer: &Context, is_value: bool, body: &mut Body) {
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
        body.push(Step::Host(Host {
            code: Code { tokens, holes },
            kind: HostKind::Other,
        }));
    }

    fn annotated(
        &mut self,
        statement: Stmt,
        annotations: Vec<Attribute>,
        outer: &Context,
        is_value: bool,
        body: &mut Body,
    ) {
        let (mut context, mut placed, mut relaunch) = (outer.clone(), None::<Attribute>, None);
        for annotation in annotations {
            let is = |name| annotation.path().is_ident(name);
            if !is("stream") {
                self.errors.keep(annotation.meta.require_path_only());
            }
            if !is("host") && !self.is_outside_closure(outer, &annotation) {
                return body.push(self.discarded(&statement));
            } else if is("relaunch") {
                relaunch = Some(annotation);
            } else if placed.is_some() {
                self.errors.at(
                    annotation,
                    "this statement already has a `#[stream]` or `#[host]`; keep one",
                );
            } else {
                context.stream = is("stream").then(|| self.stream(annotation.parse_args(), body));
                placed = Some(annotation);
            }
        }
        let placed = placed.filter(|_| context.stream.is_some());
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
                self.wait(&call.mac, &context, body)
            }
            Stmt::Expr(Expr::Macro(call), _) if forms::is_macro(&call.mac, "wait") => {
                self.wait(&call.mac, &context, body)
            }
            Stmt::Expr(expr, _) if forms::device_condition(&expr).is_some() => {
                self.conditional(expr, &context)
            }
            Stmt::Expr(expr, semicolon) if holes::is_control_flow(&expr) => {
                let kind = match (&relaunch, &expr) {
                    (Some(relaunch), _) => HostKind::Relaunch {
                        site: self.site("#[relaunch]", None, relaunch.span()),
                    },
                    (_, Expr::Block(block)) if block.label.is_none() => {
                        HostKind::Block { is_unsafe: false }
                    }
                    (_, Expr::Unsafe(_)) => HostKind::Block { is_unsafe: true },
                    _ => HostKind::Other,
                };
                let mut code = self.control_flow(expr, &context, is_value, relaunch.is_some());
                semicolon.to_tokens(&mut code.tokens);
                Some(Step::Host(Host { code, kind }))
            }
            Stmt::Expr(expr, semicolon)
                if operation::is_operation(&expr) && (!is_value || placed.is_some()) =>
            {
                match context.stream.clone() {
                    Some(stream) => Some(self.operation(expr, stream, &context)),
                    None => {
                        self.uses_probes = true;
                        let kind = HostKind::Call {
                            span: expr.span(),
                            has_semicolon: semicolon.is_some(),
                        };
                        Some(Step::Host(Host {
                            code: self.host_code(Stmt::Expr(expr, None), &context),
                            kind,
                        }))
                    }
                }
            }
            statement => {
                if let Some(placed) = &placed {
                    self.errors.at(
                        placed,
                        "`#[stream]` goes on a call, block, loop, `if` or `match`; \
                         `let`, assignments and macros are always host code",
                    );
                }
                let kind = event_name(&statement).map_or(HostKind::Other, HostKind::Event);
                Some(Step::Host(Host {
                    code: self.host_code(statement, &context),
                    kind,
                }))
            }
        };
        body.0.extend(step.map(|step| Statement {
            step,
            wiring: Wiring::default(),
        }));
    }

    /// Stands in for a statement that was reported, and keeps the variables in it in use.
    fn discarded(&mut self, statement: &Stmt) -> Step {
        let tokens = match statement {
            Stmt::Expr(expr, _) if operation::is_operation(expr) => {
                let mut expr = expr.clone();
                self.uses_probes |= operation::reborrow(&mut expr, &self.references);
                quote!(let _ = #expr;)
            }
            _ => quote!(),
        };
        Step::Host(Host {
            code: Code {
                tokens,
                holes: Vec::new(),
            },
            kind: HostKind::Other,
        })
    }

    fn operation(&mut self, mut expr: Expr, stream: Stream, context: &Context) -> Step {
        let (name, accesses) = (operation::name(&expr), operation::accesses(&expr));
        let site = self.site(&name, Some(stream.index), expr.span());
        self.uses_probes |= operation::reborrow(&mut expr, &self.references);
        let code = self.host_code(Stmt::Expr(expr, None), context);
        Step::Operation(Operation {
            site,
            name,
            stream,
            code,
            accesses,
        })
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
