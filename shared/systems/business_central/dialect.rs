//! Where Business Central differs from standard OData, and what its errors mean.

use std::borrow::Cow;

use bigdecimal::BigDecimal;
use erpsync_config::system::Entity;
use erpsync_http::odata::{AlternateEntity, BatchForm, Capabilities, Dialect, Version};
use erpsync_http::{Call, Diagnosis, Fault, Middleware, Reply, json};
use reqwest::RequestBuilder;
use reqwest::header::ACCEPT_LANGUAGE;
use serde_json::Value;

/// Beyond it, a number is far outside what Business Central stores, and is left for it to refuse.
const LARGEST_EXPONENT: u64 = 64;
const LOCKED: [&str; 3] = ["deadlock", "locked by another", "being updated in a transaction"];
/// How the names of the standard fields end that hold a code, which is stored in upper case.
const CODE_ENDINGS: [&str; 8] = ["code", "number", "no", "country", "salesperson", "purchaser", "gtin", "iban"];

pub(crate) struct Company {
    pub(crate) id: String,
}

impl Dialect for Company {
    fn standard_entity(&self, entity: &str) -> Option<Entity> {
        super::entities::entity(entity)
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities {
            version: Some(Version::V4),
            // `$top` ends the links, and `or` across fields, which paging by timestamp and key needs, is refused.
            pages_by_links: true,
            preferred_page_size: Some(2000),
            has_no_null_timestamps: true,
            has_blank_timestamps: true,
            refuses_or_across_fields: true,
            recalculates: true,
            has_no_nulls: true,
            batches: BatchForm::Json,
            always_has_metadata: true,
            confirms_absence: true,
            refuses_blank_matches: true,
            ..Capabilities::default()
        }
    }

    fn path(&self, entity: &str) -> String {
        format!("companies({})/{entity}", self.id)
    }

    /// Setting one field can reset another. The write has happened by now, so this can only be reported.
    fn check_written(&self, sent: &Value, held: &Value) -> Result<(), (Fault, String)> {
        let changed = sent.as_object().into_iter().flatten().filter(|(name, sent)| differs(sent, &held[name]));
        let changed: Vec<_> = changed.map(|(name, _)| name.as_str()).collect();
        if changed.is_empty() {
            return Ok(());
        }
        let (fields, id) = (changed.join(", "), json::plain(&held["id"]));
        tracing::warn!(fields, id, "Business Central holds other values than were sent");
        let fix = "if it works that out by itself, take the field out of the `map`";
        Err((Fault::Refused, format!("Business Central holds other values than were sent, in {fields}; {fix}")))
    }

    fn encode_payload<'a>(&self, _: &str, payload: &'a Value) -> Cow<'a, Value> {
        let mut payload = payload.clone();
        write_out_exponents(&mut payload);
        Cow::Owned(payload)
    }

    /// Nothing tells a code from other text, so its name decides. In a custom API, any field may be one.
    fn decode_value(&self, entity: &str, field: &str, held: &Value, sent: &Value) -> Option<Value> {
        let (held, text) = (held.as_str()?, sent.as_str().unwrap_or_default());
        let is_code = || {
            let name = field.to_lowercase();
            CODE_ENDINGS.iter().any(|ending| name.ends_with(ending)) || self.standard_entity(entity).is_none()
        };
        if held == text.trim().to_uppercase() && is_code() {
            return Some(sent.clone());
        }
        held.contains("_x").then(|| unescaped(held).into())
    }

    fn alternate(&self, entity: &str) -> Option<AlternateEntity> {
        (entity == "salesOrders").then_some(AlternateEntity {
            entity: "salesInvoices",
            condition: None,
            renamed: Some(("number", "orderNumber")),
            state: "has been posted, and is an invoice now",
        })
    }
}

/// An enumeration's member has `_x0020_` for a space, and the like for other signs.
fn unescaped(member: &str) -> String {
    let (mut text, mut rest) = (String::new(), member);
    while let Some((before, after)) = rest.split_once("_x") {
        let digits = after.get(..5).and_then(|digits| digits.strip_suffix('_'));
        let sign = digits.and_then(|digits| char::from_u32(u32::from_str_radix(digits, 16).ok()?));
        text += before;
        text += &sign.map_or("_x".into(), String::from);
        rest = &after[if sign.is_some() { 5 } else { 0 }..];
    }
    text + rest
}

fn decimal(value: &Value) -> Option<BigDecimal> {
    let number: BigDecimal = value.as_number()?.as_str().parse().ok()?;
    (number.fractional_digit_count().unsigned_abs() <= LARGEST_EXPONENT).then_some(number)
}

/// Compares only numbers and booleans, since text comes back in upper case or as an enumeration spells it. Amounts may
/// be rounded to cents.
fn differs(sent: &Value, held: &Value) -> bool {
    decimal(sent).zip(decimal(held)).is_some_and(|(sent, held)| (sent - held).abs() >= BigDecimal::new(1.into(), 2))
        || sent.as_bool().zip(held.as_bool()).is_some_and(|(sent, held)| sent != held)
}

fn write_out_exponents(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(write_out_exponents),
        Value::Object(members) => members.values_mut().for_each(write_out_exponents),
        Value::Number(number) if number.as_str().contains(['e', 'E']) => {
            if let Some(plain) = decimal(value).and_then(|number| number.to_plain_string().parse().ok()) {
                *value = Value::Number(plain);
            }
        }
        _ => {}
    }
}

impl Middleware for Company {
    fn prepare(&self, request: RequestBuilder, _: &Call) -> RequestBuilder {
        request.header(ACCEPT_LANGUAGE, "en-US")
    }

    fn interpret(&self, call: &Call, reply: &mut Reply) {
        if reply.status.is_success() {
            return;
        }
        let text = without_correlation_id(&String::from_utf8_lossy(&reply.body));
        let (code, lower) = (reply.error_code().unwrap_or_default(), text.to_lowercase());
        let advice = |advice: &str| Some(Diagnosis::new(Fault::Access, advice));
        reply.diagnosis = match reply.status.as_u16() {
            400 | 401 if code.is_empty() && text.contains("AADSTS") => advice(entra_advice(&text)),
            _ if code.starts_with("Authorization_") || reply.status == 403 => Some(Diagnosis::lacks_rights(
                call,
                "the application's permission sets in Business Central do not allow this",
            )),
            401 => advice(
                "Business Central does not accept the application; it needs `API.ReadWrite.All` with admin consent, \
                 and must be enabled on the page Microsoft Entra Applications",
            ),
            _ if code == "Internal_CompanyNotFound" => advice("this environment has no such company"),
            _ if code == "NoEnvironment" => advice("there is no such environment; check its name and tenant in `url`"),
            _ if code == "Internal_TenantUnavailable" => {
                Some(Diagnosis::new(Fault::Unreachable, "the environment is down"))
            }
            400 | 409 if LOCKED.iter().any(|it| lower.contains(it)) => {
                Some(Diagnosis { fault: Some(Fault::Unclear), advice: None, is_transient: true })
            }
            _ => None,
        };
        reply.body = text.into();
    }
}

fn entra_advice(text: &str) -> &'static str {
    let code = text.split("AADSTS").nth(1).and_then(|rest| rest.split(|it: char| !it.is_ascii_digit()).next());
    match code.unwrap_or_default() {
        "7000215" => "Entra refuses `client_secret`; it must be the secret's value, not its id",
        "7000222" => "`client_secret` has expired; make a new one in the app registration",
        "700016" => "the tenant has no application with this `client_id`",
        "90002" | "900023" => "Entra knows no such tenant; check `tenant`, or `token_url` if it is set",
        _ => "Entra gives no token; check `tenant`, `client_id` and `client_secret`",
    }
}

/// It differs in each answer, and would keep like errors from being grouped.
fn without_correlation_id(text: &str) -> String {
    let Some((before, after)) = text.split_once("CorrelationId:") else { return text.to_owned() };
    let rest =
        after.trim_start().trim_start_matches(|character: char| character.is_ascii_hexdigit() || character == '-');
    format!("{}{}", before.trim_end(), rest.strip_prefix('.').unwrap_or(rest))
}
