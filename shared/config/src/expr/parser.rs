//! Reads an expression by recursive descent.

use std::collections::BTreeSet;

use serde_json::Value;

use super::functions::Function;
use super::lints::{self, TightComma};
use super::operators::Operator::{self, *};
use super::tree::Expr;
use super::{ExprError, MAX_NESTING, Result, number};

/// From the loosest binding to the tightest. A symbol comes before any that it starts with.
const LEVELS: [&[(&str, Operator)]; 6] = [
    &[("||", Or)],
    &[("&&", And)],
    &[("==", Equal), ("!=", Unequal), ("<=", AtMost), (">=", AtLeast), ("<", Less), (">", Greater), ("in", In)],
    &[("??", Fallback)],
    &[("+", Add), ("-", Subtract)],
    &[("*", Multiply), ("/", Divide), ("%", Remainder)],
];
const COMPARISONS: usize = 2;

/// Reads what follows a `${`. Gives the expression, and the text after its `}`.
pub(super) fn embedded(text: &str) -> Result<(Expr, &str)> {
    embedded_with_lint(text).map(|parsed| (parsed.expr, parsed.rest))
}

pub(super) struct Parsed<'a> {
    expr: Expr,
    pub rest: &'a str,
    /// The first part that is valid, but was probably not meant.
    pub lint: Option<ExprError>,
}

pub(super) fn embedded_with_lint(text: &str) -> Result<Parsed<'_>> {
    let mut parser = Parser { rest: text, depth: 0, comma: None, lint: None };
    let expr = parser.closed_by("}")?;
    Ok(Parsed { expr, rest: parser.rest, lint: parser.lint })
}

pub(super) fn is_name(text: &str) -> bool {
    text.starts_with(|first: char| !first.is_ascii_digit())
        && text.chars().all(is_name_character)
        && !["true", "false", "null", "if", "else", "in"].contains(&text)
}

fn is_name_character(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

struct Parser<'a> {
    rest: &'a str,
    depth: usize,
    /// The latest tight comma, with how much of the text was left at it.
    comma: Option<(usize, TightComma<'a>)>,
    lint: Option<ExprError>,
}

impl<'a> Parser<'a> {
    fn peek(&mut self) -> Option<char> {
        self.rest = self.rest.trim_start();
        self.rest.chars().next()
    }

    fn take_while(&mut self, belongs: impl Fn(char) -> bool) -> &'a str {
        let (taken, rest) = self.rest.split_at(self.rest.find(|next| !belongs(next)).unwrap_or(self.rest.len()));
        self.rest = rest;
        taken
    }

    fn eat(&mut self, token: &str) -> bool {
        self.peek();
        let continues_word = |rest: &str| token.ends_with(is_name_character) && rest.starts_with(is_name_character);
        let rest = self.rest.strip_prefix(token).filter(|rest| !continues_word(rest));
        self.rest = rest.unwrap_or(self.rest);
        rest.is_some()
    }

    fn expect(&mut self, token: &str) -> Result<()> {
        if self.eat(token) { Ok(()) } else { Err(self.unexpected(&format!("`{token}`"))) }
    }

    /// The tight comma that comes next, or that was just read.
    fn tight_comma(&self) -> Option<TightComma<'a>> {
        self.comma.filter(|(left, _)| left - self.rest.len() <= 1).map(|(_, comma)| comma)
    }

    fn unexpected(&mut self, wanted: &str) -> ExprError {
        if let Some(comma) = self.tight_comma() {
            return comma.error();
        }
        let Some(next) = self.peek() else {
            return ExprError::new(format!("expected {wanted}, but the expression ends"))
                .with_help("complete it, and close `${` with `}`; a literal `${` is written `$${`");
        };
        let found = if is_name_character(next) { self.take_while(is_name_character).into() } else { next.to_string() };
        let help = match found.as_str() {
            "=" => "compare with `==`",
            "&" | "and" => "write `&&`",
            "|" | "or" => "write `||`",
            "?" => "write `if condition { a } else { b }`, or `a ?? b`",
            "“" | "”" | "„" | "‘" | "’" => "type plain quotes, as in `\"text\"`",
            "$" => "inside `${…}`, write names without another `${`",
            _ => "check its operators and brackets; text takes quotes, and an odd field name is `row[\"odd name\"]`",
        };
        ExprError::new(format!("expected {wanted}, but found `{found}`")).with_help(help)
    }

    fn nested(&mut self, read: fn(&mut Self) -> Result<Expr>) -> Result<Expr> {
        if self.depth == MAX_NESTING {
            return Err(ExprError::new(format!("the expression nests more than {MAX_NESTING} deep")));
        }
        self.depth += 1;
        let expr = read(self);
        self.depth -= 1;
        expr
    }

    fn expression(&mut self) -> Result<Expr> {
        self.nested(|parser| parser.chain(0))
    }

    fn closed_by(&mut self, closer: &str) -> Result<Expr> {
        let expr = self.expression()?;
        self.expect(closer)?;
        Ok(expr)
    }

    fn chain(&mut self, level: usize) -> Result<Expr> {
        let Some(operators) = LEVELS.get(level) else { return self.unary() };
        let first = self.chain(level + 1)?;
        let mut rest = Vec::new();
        while let Some((_, operator)) = operators.iter().find(|(symbol, _)| self.eat(symbol)) {
            rest.push((*operator, self.chain(level + 1)?));
        }
        if level == COMPARISONS && rest.len() > 1 {
            return Err(ExprError::new("comparisons cannot be chained").with_help("write `a < b && b < c`"));
        }
        Ok(if rest.is_empty() { first } else { Expr::Chain(first.into(), rest) })
    }

    fn unary(&mut self) -> Result<Expr> {
        if self.eat("!") {
            Ok(Expr::Not(self.nested(Self::unary)?.into()))
        } else if self.eat("-") {
            Ok(Expr::Negate(self.nested(Self::unary)?.into()))
        } else {
            self.path()
        }
    }

    fn path(&mut self) -> Result<Expr> {
        let base = self.operand()?;
        let mut steps = Vec::new();
        loop {
            if self.eat(".") {
                let field = self.word("a field name")?;
                if self.eat("(") {
                    return Err(ExprError::new("values have no methods").with_help(format!("write `{field}(value)`")));
                }
                steps.push(Expr::Literal(field.into()));
            } else if self.eat("[") {
                steps.push(self.closed_by("]")?);
            } else {
                return Ok(if steps.is_empty() { base } else { Expr::Path(base.into(), steps) });
            }
        }
    }

    fn word(&mut self, wanted: &str) -> Result<&'a str> {
        match self.peek() {
            Some(next) if is_name_character(next) && !next.is_ascii_digit() => Ok(self.take_while(is_name_character)),
            _ => Err(self.unexpected(wanted)),
        }
    }

    fn operand(&mut self) -> Result<Expr> {
        match self.peek() {
            Some(quote @ ('"' | '\'')) => Ok(Expr::Literal(self.quoted(quote)?.into())),
            Some('0'..='9') => self.number(),
            _ if self.eat("(") => self.closed_by(")"),
            _ if self.eat("[") => self.list(),
            _ if self.eat("{") => self.object(),
            _ => self.named(),
        }
    }

    fn named(&mut self) -> Result<Expr> {
        Ok(match self.word("a value")? {
            "true" => Expr::Literal(true.into()),
            "false" => Expr::Literal(false.into()),
            "null" => Expr::Literal(Value::Null),
            "if" => self.conditional()?,
            name if self.eat("(") => self.call(Function::named(name)?)?,
            name => Expr::Name(name.into()),
        })
    }

    /// The values up to `closer`, each with the tight comma that follows it.
    fn values(&mut self, closer: &str) -> Result<(Vec<Expr>, Vec<Option<TightComma<'a>>>)> {
        Ok(self.separated(closer, |parser| Ok((parser.expression()?, parser.tight_comma())))?.into_iter().unzip())
    }

    fn call(&mut self, function: &'static Function) -> Result<Expr> {
        let (arguments, commas) = self.values(")")?;
        if let Err(error) = function.check_count(arguments.len()) {
            let is_one_too_many = function.check_count(arguments.len().saturating_sub(1)).is_ok();
            return Err(commas.into_iter().flatten().find(|_| is_one_too_many).map_or(error, TightComma::error));
        }
        let lint = match (function.name(), &arguments[..]) {
            ("round", [_, _]) => commas[0].filter(|comma| comma.is_ambiguous_in_round()).map(TightComma::error),
            ("format_date", [_, Expr::Literal(Value::String(format)), ..]) => lints::in_date_format(format),
            _ => None,
        };
        self.lint = self.lint.take().or(lint);
        Ok(Expr::Call(function, arguments))
    }

    fn list(&mut self) -> Result<Expr> {
        let written = self.rest;
        let (items, commas) = self.values("]")?;
        // `[1,2,3]` is a list of three. `[1,5, 2,5]` and `[Price * 1,21]` probably are not what they say.
        let is_mixed = written[..written.len() - self.rest.len()].contains(", ");
        let ambiguous = |(item, comma): (&Expr, Option<TightComma<'a>>)| {
            comma.filter(|_| is_mixed || matches!(item, Expr::Chain(..)))
        };
        self.lint = self.lint.take().or(items.iter().zip(commas).find_map(ambiguous).map(TightComma::error));
        Ok(Expr::List(items))
    }

    fn conditional(&mut self) -> Result<Expr> {
        let mut branches = Vec::new();
        let otherwise = loop {
            branches.push((self.closed_by("{")?, self.closed_by("}")?));
            if !self.eat("else") {
                break Expr::Literal(Value::Null);
            }
            if !self.eat("if") {
                self.expect("{")?;
                break self.closed_by("}")?;
            }
        };
        Ok(Expr::If(branches, otherwise.into()))
    }

    fn separated<T>(&mut self, closer: &str, item: fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(closer) {
            items.push(item(self)?);
            if !self.eat(",") {
                self.expect(closer)?;
                break;
            }
        }
        Ok(items)
    }

    fn object(&mut self) -> Result<Expr> {
        let fields = self.separated("}", |parser| {
            let name = match parser.peek() {
                Some(quote @ ('"' | '\'')) => parser.quoted(quote)?,
                _ => parser.word("a field name")?.to_owned(),
            };
            parser.expect(":")?;
            Ok((name, parser.expression()?))
        })?;
        let mut seen = BTreeSet::new();
        if let Some((name, _)) = fields.iter().find(|(name, _)| !seen.insert(name)) {
            return Err(ExprError::new(format!("the object has `{name}` twice")).with_help("remove one"));
        }
        Ok(Expr::Object(fields))
    }

    fn number(&mut self) -> Result<Expr> {
        let written = self.take_while(|next| next.is_ascii_digit() || next == '.');
        let after = self.rest.strip_prefix(',').and_then(|rest| rest.split(|next: char| !next.is_ascii_digit()).next());
        let after = after.filter(|digits| !digits.is_empty());
        self.comma = after.map(|after| (self.rest.len(), TightComma { before: written, after }));
        Ok(Expr::Literal(number::to_value(number::read(&written.into())?)?))
    }

    fn quoted(&mut self, quote: char) -> Result<String> {
        let mut characters = self.rest[1..].chars();
        let mut text = String::new();
        while let Some(character) = characters.next() {
            if character == quote {
                self.rest = characters.as_str();
                return Ok(text);
            }
            text.push(if character == '\\' { unescape(characters.next())? } else { character });
        }
        Err(ExprError::new("a quoted text is never closed").with_help(format!("end it with {quote}")))
    }
}

fn unescape(character: Option<char>) -> Result<char> {
    match character {
        Some('n') => Ok('\n'),
        Some('r') => Ok('\r'),
        Some('t') => Ok('\t'),
        Some(same @ ('\\' | '"' | '\'')) => Ok(same),
        _ => Err(ExprError::new("a quoted text has an unknown escape").with_help(r"write a backslash as `\\`")),
    }
}
