//! Exact decimals. Every number here has a scale of zero or more, and a bounded length.

use bigdecimal::num_bigint::BigInt;
use bigdecimal::{BigDecimal, RoundingMode, ToPrimitive, Zero};
use serde_json::Value;

use super::{ExprError, Result};

/// The most digits that a number may have when written without an exponent.
const MAX_DIGITS: i64 = 100;
/// The significant digits of a quotient that does not end.
const QUOTIENT_DIGITS: i64 = 28;

fn overflow() -> ExprError {
    ExprError::new(format!("a number has more than {MAX_DIGITS} digits"))
}

/// The digits of a number, or of text that is one.
fn written(value: &Value) -> Option<&str> {
    let text = match value {
        Value::Number(number) => return Some(number.as_str()),
        Value::String(text) => text.trim(),
        _ => return None,
    };
    let digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let is_decimal = match unsigned(mantissa).split_once('.') {
        Some((whole, fraction)) => (whole.is_empty() || digits(whole)) && digits(fraction),
        None => digits(unsigned(mantissa)),
    };
    (is_decimal && digits(unsigned(exponent))).then_some(text)
}

fn unsigned(text: &str) -> &str {
    text.strip_prefix(['+', '-']).unwrap_or(text)
}

pub(super) fn is_numeric(value: &Value) -> bool {
    written(value).is_some()
}

pub(super) fn read(value: &Value) -> Result<BigDecimal> {
    let text = written(value).ok_or_else(|| ExprError::expected("a number", value))?;
    // Parsing takes quadratic time, so the length is checked first.
    if text.len() > 2 * MAX_DIGITS as usize {
        return Err(overflow());
    }
    bounded(text.parse().map_err(|_| overflow())?)
}

pub(super) fn whole<T: TryFrom<i64>>(value: &Value) -> Result<T> {
    let number = read(value)?;
    if !number.is_integer() {
        return Err(ExprError::expected("a whole number", value));
    }
    let fitting = number.to_i64().and_then(|number| T::try_from(number).ok());
    fitting.ok_or_else(|| ExprError::expected("a number within range", value))
}

fn bounded(number: BigDecimal) -> Result<BigDecimal> {
    let (digits, scale) = (number.digits() as i64, number.fractional_digit_count());
    let length = if scale < 0 { digits.saturating_sub(scale) } else { digits.max(scale) };
    if length > MAX_DIGITS {
        return Err(overflow());
    }
    Ok(if scale < 0 { number.with_scale(0) } else { number })
}

pub(super) fn to_value(number: BigDecimal) -> Result<Value> {
    let plain = bounded(number)?.to_plain_string();
    Ok(Value::Number(plain.parse().expect("a plain decimal is a JSON number")))
}

// The operators of `BigDecimal` take short cuts for 0 and 1 that drop trailing zeros, so these work on the digits.

fn aligned(a: BigDecimal, b: BigDecimal, combine: fn(BigInt, BigInt) -> BigInt) -> BigDecimal {
    let scale = a.fractional_digit_count().max(b.fractional_digit_count());
    let digits = |number: BigDecimal| number.with_scale(scale).into_bigint_and_scale().0;
    BigDecimal::new(combine(digits(a), digits(b)), scale)
}

pub(super) fn add(a: BigDecimal, b: BigDecimal) -> Result<BigDecimal> {
    Ok(aligned(a, b, |a, b| a + b))
}

pub(super) fn subtract(a: BigDecimal, b: BigDecimal) -> Result<BigDecimal> {
    add(a, -b)
}

pub(super) fn multiply(a: BigDecimal, b: BigDecimal) -> Result<BigDecimal> {
    let ((a, a_scale), (b, b_scale)) = (a.into_bigint_and_scale(), b.into_bigint_and_scale());
    Ok(BigDecimal::new(a * b, a_scale + b_scale))
}

fn divisor(number: BigDecimal) -> Result<BigDecimal> {
    if number.is_zero() { Err(ExprError::new("division by zero")) } else { Ok(number) }
}

pub(super) fn remainder(a: BigDecimal, b: BigDecimal) -> Result<BigDecimal> {
    Ok(aligned(a, divisor(b)?, |a, b| a % b))
}

pub(super) fn divide(a: BigDecimal, b: BigDecimal) -> Result<BigDecimal> {
    let ((a, a_scale), (b, b_scale)) = (a.into_bigint_and_scale(), divisor(b)?.into_bigint_and_scale());
    // A quotient that ends does so within as many more digits as the divisor has bits.
    let shift = b.bits() as i64 + QUOTIENT_DIGITS + b_scale + 1;
    let shifted = a * BigInt::from(10).pow(shift as u32);
    let quotient = BigDecimal::new(&shifted / &b, a_scale - b_scale + shift);
    let scale = if (shifted % b).is_zero() {
        quotient.normalized().fractional_digit_count().max(a_scale - b_scale)
    } else {
        quotient.fractional_digit_count() - quotient.digits() as i64 + QUOTIENT_DIGITS
    };
    Ok(quotient.with_scale_round(scale.max(0), RoundingMode::HalfUp))
}

pub(super) fn round(number: &BigDecimal, places: i64) -> Result<BigDecimal> {
    if !(-MAX_DIGITS..=MAX_DIGITS).contains(&places) {
        return Err(overflow());
    }
    Ok(number.with_scale_round(places, RoundingMode::HalfUp))
}
