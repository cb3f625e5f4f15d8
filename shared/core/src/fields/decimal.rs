/// A number as it was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Decimal<'a> {
    text: &'a str,
    whole: &'a str,
    fraction: &'a str,
    exponent: i32,
}

impl<'a> Decimal<'a> {
    /// Reads JSON's numbers, with leading zeros too.
    pub fn parse(text: &'a str) -> Option<Self> {
        let unsigned = text.strip_prefix('-').unwrap_or(text);
        let (digits, exponent) = match unsigned.bytes().position(|byte| byte | 0x20 == b'e') {
            Some(at) => (&unsigned[..at], unsigned[at + 1..].parse().ok()?),
            None => (unsigned, 0),
        };
        let point = digits.bytes().position(|byte| byte == b'.');
        let (whole, fraction) = point.map_or((digits, ""), |at| (&digits[..at], &digits[at + 1..]));
        let is_number = !whole.is_empty() && whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit());
        is_number.then_some(Self { text, whole, fraction, exponent })
    }

    pub fn as_str(&self) -> &'a str {
        self.text
    }

    fn digits(&self) -> impl DoubleEndedIterator<Item = u8> {
        self.whole.bytes().chain(self.fraction.bytes()).map(|digit| digit - b'0')
    }

    /// How many digits it needs before and after the point. Zeros at either end need none.
    pub fn size(&self) -> (u64, u64) {
        let Some(leading) = self.digits().position(|digit| digit != 0) else { return (0, 0) };
        let trailing = self.digits().rev().take_while(|digit| *digit == 0).count();
        let before = self.whole.len() as i64 - leading as i64 + i64::from(self.exponent);
        let after = self.fraction.len() as i64 - trailing as i64 - i64::from(self.exponent);
        (before.max(0) as u64, after.max(0) as u64)
    }

    /// Whether the nearest double, written with as many digits, is this number again.
    pub fn survives_as_double(&self) -> bool {
        let significant = |number: &Decimal<'_>| {
            number.whole.chars().chain(number.fraction.chars()).collect::<String>().trim_matches('0').to_owned()
        };
        let (digits, Ok(double)) = (significant(self), self.text.parse::<f64>()) else { return false };
        let Some(places) = digits.len().checked_sub(1) else { return true };
        // No double has more digits, and formatting takes no more than 65,535.
        let written = format!("{double:.*e}", places.min(800));
        Decimal::parse(&written).is_some_and(|back| back.size() == self.size() && significant(&back) == digits)
    }

    /// The number times ten to the power of `scale`, if that is whole and fits.
    pub fn scaled(&self, scale: u32) -> Option<i128> {
        let shift = i64::from(self.exponent) + i64::from(scale) - self.fraction.len() as i64;
        let kept = (self.whole.len() + self.fraction.len()).saturating_sub(shift.min(0).unsigned_abs() as usize);
        if self.digits().skip(kept).any(|digit| digit != 0) {
            return None;
        }
        let value =
            self.digits().take(kept).try_fold(0_i128, |sum, digit| sum.checked_mul(10)?.checked_add(digit.into()))?;
        let value =
            if value == 0 { 0 } else { value.checked_mul(10_i128.checked_pow(shift.max(0).try_into().ok()?)?)? };
        Some(if self.text.starts_with('-') { -value } else { value })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn size_and_scaling_keep_every_digit() {
        for (text, size, cents) in [
            ("12345678901234567.89", (17, 2), Some(1_234_567_890_123_456_789)),
            ("-0.500", (0, 1), Some(-50)),
            ("0e999", (0, 0), Some(0)),
            ("1200", (4, 0), Some(120_000)),
            ("1.5E+3", (4, 0), Some(150_000)),
            ("15e-3", (0, 3), None),
            ("1e40", (41, 0), None),
        ] {
            let number = Decimal::parse(text).unwrap();
            assert_eq!((number.size(), number.scaled(2)), (size, cents), "{text}");
        }
    }

    #[test]
    fn other_text_is_no_number() {
        for text in ["", "-", ".5", "1,5", "1e", "0x10", " 1", "1.2.3", "--1"] {
            assert_eq!(Decimal::parse(text), None, "{text}");
        }
    }
}
