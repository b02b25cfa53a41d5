use cel::IdedExpr;
use cel::parser::PrattParser;

use crate::lint::Mistake;

const MAX_BYTES: usize = 16 << 10;
const MAX_NESTING: u16 = 64;

pub fn parse(source: &str) -> Result<IdedExpr, Mistake> {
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
