//! Follows values through macros, indexes and conditionals, so that a name can be checked however it is reached.

use cel::IdedExpr;
use cel::common::ast::{CallExpr, ComprehensionExpr, Expr, LiteralValue, operators};

use crate::syntax::path::children;

/// More ways for a value to have come about are not followed.
const MAX_ORIGINS: usize = 8;
/// Stands in a path for any element, or for a member whose name is computed.
pub const ANY_MEMBER: &str = "*";

#[derive(Clone, Debug, PartialEq)]
pub struct Use {
    /// From a variable of the scope, such as `receipts`, `*`, `outcome`.
    pub path: Vec<String>,
    /// The text that it is tested for equality with, if any.
    pub compared_with: Option<String>,
}

/// Where a value may come from.
#[derive(Clone)]
struct Origin {
    path: Vec<String>,
    /// How many lists have been built around it.
    lists: usize,
}

type Origins = Vec<Origin>;

pub fn uses_of(tree: &IdedExpr) -> Vec<Use> {
    let mut tracer = Tracer::default();
    tracer.trace(tree);
    tracer.uses
}

#[derive(Default)]
struct Tracer {
    uses: Vec<Use>,
    locals: Vec<(String, Origins)>,
}

fn literal_text(expr: &IdedExpr) -> Option<&str> {
    if let Expr::Literal(LiteralValue::String(text)) = &expr.expr { Some(text.inner()) } else { None }
}

fn elements(origins: Origins) -> Origins {
    let element = |mut origin: Origin| {
        match origin.lists {
            0 => origin.path.push(ANY_MEMBER.to_owned()),
            _ => origin.lists -= 1,
        }
        origin
    };
    origins.into_iter().map(element).collect()
}

fn listed(origins: Origins) -> Origins {
    origins.into_iter().map(|origin| Origin { lists: origin.lists + 1, ..origin }).collect()
}

impl Tracer {
    fn trace(&mut self, expr: &IdedExpr) -> Origins {
        let mut origins = match &expr.expr {
            Expr::Ident(name) => match self.locals.iter().rev().find(|(local, _)| local == name) {
                Some((_, origins)) => origins.clone(),
                None => vec![Origin { path: vec![name.clone()], lists: 0 }],
            },
            Expr::Select(select) => {
                let operand = self.trace(&select.operand);
                let members = self.members(operand, &select.field);
                if select.test { Vec::new() } else { members }
            }
            Expr::List(list) => listed(list.elements.iter().flat_map(|element| self.trace(element)).collect()),
            Expr::Comprehension(each) => self.trace_loop(each),
            Expr::Call(call) => self.trace_call(expr, call),
            _ => {
                children(expr).into_iter().for_each(|child| drop(self.trace(child)));
                Vec::new()
            }
        };
        origins.truncate(MAX_ORIGINS);
        origins
    }

    fn members(&mut self, mut origins: Origins, name: &str) -> Origins {
        origins.retain(|origin| origin.lists == 0);
        for origin in &mut origins {
            origin.path.push(name.to_owned());
            self.uses.push(Use { path: origin.path.clone(), compared_with: None });
        }
        origins
    }

    fn compare(&mut self, origins: &Origins, other: &IdedExpr) {
        let Some(text) = literal_text(other) else { return };
        let plain = origins.iter().filter(|origin| origin.lists == 0);
        self.uses.extend(plain.map(|origin| Use { path: origin.path.clone(), compared_with: Some(text.to_owned()) }));
    }

    fn trace_loop(&mut self, each: &ComprehensionExpr) -> Origins {
        let element = elements(self.trace(&each.iter_range));
        self.locals.extend([(each.iter_var.clone(), element), (each.accu_var.clone(), Vec::new())]);
        let gathered = self.trace(&each.loop_step);
        self.locals.truncate(self.locals.len() - 2);
        gathered
    }

    fn trace_call(&mut self, expr: &IdedExpr, call: &CallExpr) -> Origins {
        let operands = children(expr);
        let mut traced: Vec<Origins> = operands.iter().map(|operand| self.trace(operand)).collect();
        match (call.func_name.as_str(), operands.as_slice()) {
            (operators::INDEX | operators::OPT_INDEX | operators::OPT_SELECT, [_, key]) => match literal_text(key) {
                Some(name) => self.members(traced.swap_remove(0), name),
                None => elements(traced.swap_remove(0)),
            },
            (operators::EQUALS | operators::NOT_EQUALS, [left, right]) => {
                self.compare(&traced[0], right);
                self.compare(&traced[1], left);
                Vec::new()
            }
            (operators::IN, [item, collection]) => {
                if let Expr::List(choices) = &collection.expr {
                    choices.elements.iter().for_each(|choice| self.compare(&traced[0], choice));
                } else if let Some(name) = literal_text(item) {
                    self.compare(&elements(traced[1].clone()), item);
                    self.members(traced.swap_remove(1), name);
                }
                Vec::new()
            }
            ("@sortBy", [_]) => elements(traced.swap_remove(0)),
            (operators::CONDITIONAL, _) => traced.split_off(1).concat(),
            (operators::ADD, _) => {
                traced.concat().into_iter().filter(|origin| origin.lists > 0 || origin.path == ["receipts"]).collect()
            }
            ("dyn" | "or" | "orValue" | "value" | "distinct" | "sort", _) => {
                traced.into_iter().next().unwrap_or_default()
            }
            _ => Vec::new(),
        }
    }
}
