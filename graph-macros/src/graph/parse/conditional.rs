//! Parses `while`, `if` and `match` over `on_device!`.

use super::holes::statements_of;
use super::{Parser, Placement};
use crate::graph::forms::{self, OnDeviceArguments};
use crate::graph::model::{Conditional, FlagTest, Step, Stream};
use syn::Expr;
use syn::spanned::Spanned;

impl Parser<'_> {
    pub(super) fn conditional(&mut self, expr: Expr, placement: &Placement) -> Option<Step> {
        let condition = forms::device_condition(&expr)?.clone();
        self.is_outside_closure(placement, &condition)
            .then_some(())?;
        let stream = placement.stream.clone().unwrap_or_else(|| {
            self.errors.at(
                &condition,
                "the flag is read on a stream; put `#[stream(..)]` on this statement, \
                 and no `#[host]` around it",
            );
            Stream {
                index: self.header.streams.len(),
                lane: None,
            }
        });
        let mut arguments = self.errors.keep(condition.parse_body());
        if let Some(OnDeviceArguments { flag, max }) = &mut arguments {
            self.check_in_place(flag);
            max.iter_mut().for_each(|max| self.check_in_place(max));
        }
        let max = arguments
            .as_ref()
            .and_then(|arguments| arguments.max.clone());
        if let Some(max) = max.as_ref().filter(|_| !matches!(expr, Expr::While(_))) {
            self.errors
                .at(max, "`max` caps the passes of a `while`; remove it here");
        }
        let (test, arms) = match expr {
            Expr::While(expr) => (FlagTest::While { max }, vec![expr.body.stmts]),
            Expr::If(expr) => {
                let otherwise = expr
                    .else_branch
                    .map(|(_, otherwise)| statements_of(*otherwise));
                (
                    FlagTest::If,
                    [expr.then_branch.stmts]
                        .into_iter()
                        .chain(otherwise)
                        .collect(),
                )
            }
            Expr::Match(expr) => {
                let (mut cases, mut arms) = (Vec::new(), Vec::new());
                for (index, mut arm) in (0..).zip(expr.arms) {
                    if let Some(attribute) = arm
                        .attrs
                        .iter()
                        .find(|attribute| attribute.path().is_ident("cfg"))
                    {
                        self.errors.at(
                            attribute,
                            "the arms of `match on_device!` cannot be configured out; \
                             put this on the statements inside",
                        );
                    }
                    let ranges = self
                        .errors
                        .keep(forms::pattern_ranges(&arm.pat))
                        .unwrap_or_default();
                    cases.extend(ranges.into_iter().map(|range| (range, index)));
                    if let Some(attributes) = forms::expression_attributes(&mut arm.body) {
                        attributes.extend(
                            arm.attrs
                                .into_iter()
                                .filter(|attribute| !attribute.path().is_ident("cfg")),
                        );
                    }
                    arms.push(statements_of(*arm.body));
                }
                (FlagTest::Match(cases), arms)
            }
            _ => return None,
        };
        let site = self.site(test.keyword(), Some(stream.index), condition.span());
        let (named_before, inner) = (
            self.named_streams.len(),
            Placement {
                stream: Some(stream.clone()),
                ..*placement
            },
        );
        let outer_arm = self.variables.start_arm();
        let arms = arms
            .into_iter()
            .map(|statements| self.block(statements, &inner, false))
            .collect();
        self.variables.end_arm(outer_arm);
        let mut inner_streams = self.named_streams[named_before..].to_vec();
        inner_streams.sort_unstable();
        inner_streams.dedup();
        Some(Step::Conditional(Conditional {
            site,
            stream,
            inner_streams,
            flag: arguments?.flag,
            test,
            arms,
        }))
    }
}
