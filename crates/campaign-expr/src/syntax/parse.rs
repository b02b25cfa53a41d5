use cel::IdedExpr;
use cel::common::ast::{CallExpr, Expr, LiteralValue};
use cel::parser::PrattParser;

use crate::syntax::lint::Mistake;
use crate::syntax::path::children_mut;
use crate::syntax::rewrite::call;

const MAX_BYTES: usize = 16 << 10;
const MAX_NESTING: u16 = 64;

pub fn parse(source: &str) -> Result<IdedExpr, Mistake> {
    let mut tree = parse_plain(source)?;
    if source.contains("sortBy") {
        // The tree's depth has not been checked yet, so this does not recurse.
        let mut pending = vec![&mut tree];
        while let Some(expr) = pending.pop() {
            expand_sort_by(expr)?;
            pending.extend(children_mut(expr));
        }
    }
    Ok(tree)
}

/// Makes `@sortBy(list.map(x, [key, x]))` of `list.sortBy(x, key)`, a macro that the parser does not know.
fn expand_sort_by(expr: &mut IdedExpr) -> Result<(), Mistake> {
    let Expr::Call(CallExpr { func_name, target: Some(list), args }) = &mut expr.expr else { return Ok(()) };
    let ("sortBy", [IdedExpr { expr: Expr::Ident(variable), .. }, key]) = (func_name.as_str(), args.as_mut_slice())
    else {
        return Ok(());
    };
    let mut pairs = parse_plain(&format!("null.map({variable}, [null, {variable}])"))?;
    let mut parts = vec![std::mem::take(key), std::mem::take(&mut **list)];
    fill_nulls(&mut pairs, &mut parts);
    expr.expr = call("@sortBy", vec![pairs]);
    Ok(())
}

/// Puts `parts`, last first, in the place of each `null`.
fn fill_nulls(expr: &mut IdedExpr, parts: &mut Vec<IdedExpr>) {
    if matches!(expr.expr, Expr::Literal(LiteralValue::Null)) {
        *expr = parts.pop().unwrap_or_default();
    } else {
        children_mut(expr).into_iter().for_each(|child| fill_nulls(child, parts));
    }
}

fn parse_plain(source: &str) -> Result<IdedExpr, Mistake> {
    let mistake = |at: usize, message: String, help: &str| Mistake { span: at..at + 1, message, help: help.to_owned() };
    if source.len() > MAX_BYTES {
        return Err(mistake(0, "the expression is longer than the limit of 16 KiB".into(), "split it into clauses"));
    }
    PrattParser::new().max_recursion_depth(MAX_NESTING).enable_optional_syntax(true).parse(source).map_err(|errors| {
        if let Some(at) = source.find("${{") {
            return mistake(at, "a template cannot be inside an expression".into(), "drop the `${{` and `}}`");
        }
        let (position, message) =
            errors.errors.first().map(|error| (error.pos, error.msg.as_str())).unwrap_or_default();
        let [line, column] = [position.0, position.1].map(|number| usize::try_from(number - 1).unwrap_or(0));
        let at = source.split_inclusive('\n').take(line).map(str::len).sum::<usize>() + column;
        let message = format!("the expression is not valid CEL: {}", message.trim_start_matches("Syntax error: "));
        mistake(at, message, "CEL writes `==`, `&&`, `||` and `!`, and puts text in quotes")
    })
}
