//! The parts of a value that expressions can reach. Keeping only those lets a run forget large replies.

use std::collections::BTreeMap;

use cel::IdedExpr;
use cel::common::ast::{ComprehensionExpr, Expr, operators};
use serde_json::{Map, Value};

use crate::syntax::path::{Step, binary, children, path_of};

/// How many keys are kept, without their values, to suggest in place of one that is missing.
const KEYS_FOR_HINTS: usize = 40;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Shape {
    whole: bool,
    fields: BTreeMap<Box<str>, Shape>,
    /// What is read of every element. For a map, it means that all keys are read.
    each: Option<Box<Shape>>,
}

static WHOLE: Shape = Shape { whole: true, fields: BTreeMap::new(), each: None };
static PRESENCE: Shape = Shape { whole: false, fields: BTreeMap::new(), each: None };

impl Shape {
    /// What is read of the member `name`, if anything.
    pub fn field(&self, name: &str) -> Option<&Shape> {
        if self.whole {
            return Some(&WHOLE);
        }
        self.fields.get(name).or(self.each.as_ref().map(|_| &PRESENCE))
    }

    /// What is read of the member `name`, if it is spelled out.
    pub fn named(&self, name: &str) -> Option<&Shape> {
        self.fields.get(name)
    }

    /// The members that are spelled out.
    pub fn names(&self) -> impl Iterator<Item = (&str, &Shape)> {
        self.fields.iter().map(|(name, shape)| (&**name, shape))
    }

    /// The members of the variable `root` that are spelled out, such as the cases that an expression names.
    pub fn names_in(&self, root: &str) -> impl Iterator<Item = (&str, &Shape)> + use<'_> {
        self.named(root).into_iter().flat_map(Shape::names)
    }

    /// What is read of each element of a list, if anything.
    pub fn element(&self) -> Option<&Shape> {
        if self.whole { Some(&WHOLE) } else { self.each.as_deref() }
    }

    /// Whether members that are not spelled out can be reached.
    pub fn is_open(&self) -> bool {
        self.whole || self.each.is_some()
    }

    /// The shape of an expression that can reach everything.
    pub fn whole() -> &'static Shape {
        &WHOLE
    }

    pub(crate) fn is_whole(&self) -> bool {
        self.whole
    }

    pub fn merge(&mut self, other: &Shape) {
        self.whole |= other.whole;
        for (name, shape) in &other.fields {
            match self.fields.get_mut(name) {
                Some(mine) => mine.merge(shape),
                None => drop(self.fields.insert(name.clone(), shape.clone())),
            }
        }
        if let Some(each) = &other.each {
            self.each.get_or_insert_default().merge(each);
        }
    }

    /// A copy of `value` on which expressions of this shape give the same results.
    pub fn project(&self, value: &Value) -> Value {
        match value {
            _ if self.whole => value.clone(),
            Value::Object(members) => {
                let hints =
                    if self.fields.keys().all(|name| members.contains_key(&**name)) { 0 } else { KEYS_FOR_HINTS };
                let kept = members.iter().enumerate().filter_map(|(position, (key, value))| match self.named(key) {
                    Some(shape) => Some((key.clone(), shape.project(value))),
                    None => (self.each.is_some() || position < hints).then(|| (key.clone(), Value::Null)),
                });
                Value::Object(kept.collect::<Map<_, _>>())
            }
            Value::Array(items) => {
                self.each.iter().flat_map(|each| items.iter().map(|item| each.project(item))).collect()
            }
            scalar => scalar.clone(),
        }
    }

    pub(crate) fn of(expr: &IdedExpr) -> Shape {
        let mut shape = Shape::default();
        shape.walk(expr, &mut Vec::new());
        shape
    }

    fn reach(&mut self, path: &[Step<'_>]) -> &mut Shape {
        path.iter().fold(self, |shape, step| match step {
            Step::Key(name) => shape.fields.entry((*name).into()).or_default(),
            Step::Index(_) => shape.each.get_or_insert_default(),
        })
    }

    fn walk<'e>(&mut self, expr: &'e IdedExpr, locals: &mut Locals<'e>) {
        if let Some(path) = path_of(expr) {
            if let Some(path) = resolve(path, locals) {
                self.reach(&path).whole = true;
            }
            return;
        }
        let every = Step::Index(0);
        match &expr.expr {
            Expr::Select(has) if has.test => drop(self.walk_into(&has.operand, Step::Key(&has.field), locals)),
            Expr::Call(call) if call.func_name == "size" => {
                children(expr).into_iter().for_each(|operand| drop(self.walk_into(operand, every, locals)));
            }
            Expr::Comprehension(each) => {
                let element = self.walk_into(&each.iter_range, every, locals);
                locals.extend([(each.iter_var.as_str(), element), (each.accu_var.as_str(), None)]);
                for part in [&each.accu_init, &each.loop_cond, &each.loop_step, &each.result] {
                    self.walk(part, locals);
                }
                locals.truncate(locals.len() - 2);
            }
            _ => children(expr).into_iter().for_each(|child| self.walk(child, locals)),
        }
    }

    /// Notes that only `step` of `operand` is looked at, and returns the path to it.
    fn walk_into<'e>(
        &mut self,
        operand: &'e IdedExpr,
        step: Step<'e>,
        locals: &mut Locals<'e>,
    ) -> Option<Vec<Step<'e>>> {
        if let Some((filter, condition)) = as_filter(operand).filter(|_| matches!(step, Step::Index(_)))
            && filters_trials(filter, locals)
        {
            let element = self.walk_into(&filter.iter_range, step, locals);
            locals.push((filter.iter_var.as_str(), element.clone()));
            self.walk(condition, locals);
            locals.pop();
            return element;
        }
        let Some(path) = path_of(operand) else {
            self.walk(operand, locals);
            return None;
        };
        let mut path = resolve(path, locals)?;
        path.push(step);
        self.reach(&path);
        Some(path)
    }
}

/// The loop and the condition of `list.filter(x, condition)`.
fn as_filter(expr: &IdedExpr) -> Option<(&ComprehensionExpr, &IdedExpr)> {
    let Expr::Comprehension(each) = &expr.expr else { return None };
    let Expr::Call(choice) = &each.loop_step.expr else { return None };
    let (operators::CONDITIONAL, [condition, keep, _]) = (choice.func_name.as_str(), choice.args.as_slice()) else {
        return None;
    };
    let (operators::ADD, _, IdedExpr { expr: Expr::List(kept), .. }) = binary(keep)? else { return None };
    let keeps_the_element =
        matches!(&kept.elements[..], [IdedExpr { expr: Expr::Ident(name), .. }] if *name == each.iter_var);
    keeps_the_element.then_some((each, condition))
}

/// What such a filter keeps is read only as far as its result is. Any other filter counts as reading its elements whole,
/// since the verdicts of stored runs rest on that.
fn filters_trials<'e>(filter: &'e ComprehensionExpr, locals: &Locals<'e>) -> bool {
    match as_filter(&filter.iter_range) {
        Some((inner, _)) => filters_trials(inner, locals),
        None => path_of(&filter.iter_range)
            .and_then(|path| resolve(path, locals))
            .is_some_and(|path| matches!(path[..], [Step::Key("trials"), _])),
    }
}

/// The variables of enclosing loops, each with the path that it stands for.
type Locals<'e> = Vec<(&'e str, Option<Vec<Step<'e>>>)>;

/// `path` from a variable of the scope, or `None` if it starts at something computed.
fn resolve<'e>(path: Vec<Step<'e>>, locals: &Locals<'e>) -> Option<Vec<Step<'e>>> {
    const BUILT_IN: [&str; 11] =
        ["bool", "bytes", "double", "int", "list", "map", "null_type", "optional", "string", "type", "uint"];
    let Some(Step::Key(root)) = path.first() else { return None };
    match locals.iter().rev().find(|(name, _)| name == root) {
        Some((_, alias)) => Some([alias.as_deref()?, &path[1..]].concat()),
        None => (!BUILT_IN.contains(root)).then_some(path),
    }
}
