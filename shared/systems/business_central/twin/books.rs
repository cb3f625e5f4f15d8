//! The business rules, which hold for users and for the API alike.

use bigdecimal::BigDecimal;
use jiff::Timestamp;
use serde_json::{Map, Value, json};

use super::{Failure, Outcome, SETS, Set, Store, TIMESTAMP, field, guid, new_etag, text, unique_key};

const LOCAL_CURRENCY: &str = "EUR";

type Fields = Map<String, Value>;

#[derive(Clone)]
pub(super) struct Change {
    pub set: &'static Set,
    pub id: String,
    pub kind: &'static str,
    pub at: Timestamp,
}

#[derive(Clone, Default)]
pub(super) struct Books {
    pub store: Store,
    /// The changes that subscribers have not been notified of.
    pub changes: Vec<Change>,
    last_number: usize,
}

impl Books {
    /// Creates a record with its nested children, or nothing. Returns the id.
    pub(super) fn create(&mut self, set: &'static Set, mut given: Fields, now: Timestamp) -> Outcome<String> {
        let nested: Vec<_> =
            set.children().filter_map(|child| Some((child, given.shift_remove(child.name)?))).collect();
        let mut blank: Value = set.fields().map(|field| (field.name, field.blank())).collect();
        blank["id"] = guid::random().into();
        let known = self.changes.len();
        let id = self.save(set, blank, &given, "created", now)?;
        let mut create_children = |(child, rows): &(&'static Set, Value)| {
            let malformed = || Failure::bad_request(format!("{} must be an array of objects.", child.name));
            rows.as_array().ok_or_else(malformed)?.iter().try_for_each(|row| {
                let mut row = row.as_object().ok_or_else(malformed)?.clone();
                row.extend(child.parent.map(|(_, field)| (field.to_owned(), id.as_str().into())));
                self.create(child, row, now).map(drop)
            })
        };
        if let Err(failure) = nested.iter().try_for_each(&mut create_children) {
            self.remove(set, &id);
            self.changes.truncate(known);
            return Err(failure);
        }
        Ok(id)
    }

    pub(super) fn update(&mut self, set: &'static Set, id: &str, given: &Fields, now: Timestamp) -> Outcome<()> {
        let old = self.store.get(set, id)?.clone();
        self.save(set, old.value.clone(), given, "updated", now)?;
        let code = self.store.get(set, id)?.value[set.unique[0]].clone();
        if code == old.value[set.unique[0]] {
            return Ok(());
        }
        for referring in &SETS {
            for reference in referring.references.iter().filter(|reference| reference.set == set.name) {
                let rows: Vec<_> =
                    self.store.all(referring).filter(|it| it.text(reference.id) == id).cloned().collect();
                for row in rows {
                    self.store.recalculate(referring, row.text("id"), reference.code, code.clone())?;
                }
            }
        }
        Ok(())
    }

    pub(super) fn delete(&mut self, set: &'static Set, id: &str, now: Timestamp) -> Outcome<()> {
        let old = self.store.get(set, id)?.clone();
        self.remove(set, id);
        self.announce(set, &old.value, "deleted", now)
    }

    /// Ships and invoices an order in full, which removes it. Returns the invoice's id.
    pub(super) fn post(&mut self, id: &str, now: Timestamp) -> Outcome<String> {
        let (orders, invoices, items) =
            (Set::named("salesOrders")?, Set::named("salesInvoices")?, Set::named("items")?);
        let order = self.store.get(orders, id)?.clone();
        let lines = self.store.children(Set::named("salesOrderLines")?, id);
        let carried = |value: &Value| -> Fields {
            let fields =
                value.as_object().into_iter().flatten().filter(|(name, _)| *name != "id" && *name != TIMESTAMP);
            fields.map(|(name, value)| (name.clone(), value.clone())).collect()
        };
        let mut invoice = carried(&order.value);
        invoice.retain(|name, _| name != "number" && invoices.field(name).is_ok());
        invoice.insert("status".into(), "Open".into());
        invoice.insert("orderId".into(), id.into());
        invoice.insert("orderNumber".into(), order.value["number"].clone());
        invoice.insert("salesInvoiceLines".into(), lines.iter().map(|line| carried(&line.value)).collect());
        let invoice = self.create(invoices, invoice, now)?;
        for line in &lines {
            if let Ok(item) = self.store.get(items, line.text("itemId")) {
                let left = decimal(&item.value["inventory"]) - decimal(&line.value["quantity"]);
                self.store.recalculate(items, line.text("itemId"), "inventory", json_number(&left))?;
            }
        }
        self.delete(orders, id, now)?;
        Ok(invoice)
    }

    fn remove(&mut self, set: &Set, id: &str) {
        for child in set.children() {
            self.store.children(child, id).iter().for_each(|row| self.store.remove(child, row.text("id")));
        }
        self.store.remove(set, id);
    }

    fn save(
        &mut self,
        set: &'static Set,
        mut value: Value,
        given: &Fields,
        kind: &'static str,
        now: Timestamp,
    ) -> Outcome<String> {
        if let Some(timestamp) = value.get_mut(TIMESTAMP) {
            *timestamp = field::timestamp(now).into();
        }
        for (name, new) in given {
            value[name] = set.field(name)?.accept(new)?;
        }
        self.resolve_references(set, &mut value, given)?;
        if let Some((parent, field)) = set.parent {
            self.store.get(Set::named(parent)?, text(&value, field)).map_err(missing_relation)?;
        }
        if set.is_lines() {
            self.complete_line(set, &mut value, given)?;
        }
        self.complete(set, &mut value, now)?;
        let (id, key) = (text(&value, "id").to_owned(), unique_key(set, &value));
        if self.store.find(set, &key).is_some_and(|other| other.text("id") != id) {
            let message = format!("The {} already exists. Identification fields and values: '{key}'", set.kind);
            return Err(Failure::new(400, "Internal_EntityWithSameKeyExists", message));
        }
        self.store.put(set, value.clone(), new_etag());
        self.announce(set, &value, kind, now)?;
        Ok(id)
    }

    fn resolve_references(&self, set: &Set, value: &mut Value, given: &Fields) -> Outcome<()> {
        if set.is_lines() && given.contains_key("lineType") && value["lineType"] != "Item" {
            return Ok(());
        }
        for reference in set.references.iter().filter(|it| given.contains_key(it.id) || given.contains_key(it.code)) {
            let (target, id, code) = (reference.target(), text(value, reference.id), text(value, reference.code));
            let found = match given.contains_key(reference.id) {
                true => (id != guid::BLANK).then(|| self.store.get(target, id)),
                false => (!code.is_empty())
                    .then(|| self.store.find(target, code).ok_or_else(|| Failure::no_record(target.kind, code))),
            };
            let found = found.transpose().map_err(missing_relation)?;
            let (id, own_code) = found.map_or((guid::BLANK, ""), |it| (it.text("id"), it.text(target.unique[0])));
            if given.contains_key(reference.code) && code != own_code {
                return Err(Failure::rule(format!("{} and {} do not match.", reference.id, reference.code)));
            }
            (value[reference.id], value[reference.code]) = (id.into(), own_code.into());
        }
        Ok(())
    }

    fn complete_line(&self, set: &Set, line: &mut Value, given: &Fields) -> Outcome<()> {
        if line["sequence"] == 0 {
            let siblings = self.store.children(set, text(line, "documentId"));
            let last = siblings.iter().filter_map(|it| it.value["sequence"].as_i64()).max();
            line["sequence"] = (last.unwrap_or(0) + 10_000).into();
        }
        let names_item = given.contains_key("itemId") || given.contains_key("lineObjectNumber");
        if names_item && let Ok(item) = self.store.get(Set::named("items")?, text(line, "itemId")) {
            if item.value["blocked"] == true {
                return Err(Failure::rule(format!("Item {} is blocked.", item.text("number"))));
            }
            line["lineType"] = "Item".into();
            let defaults = [("description", "displayName"), ("unitPrice", "unitPrice")];
            for (own, items) in defaults.into_iter().filter(|(own, _)| !given.contains_key(*own)) {
                line[own] = item.value[items].clone();
            }
        }
        let amount = decimal(&line["quantity"]) * decimal(&line["unitPrice"]) - decimal(&line["discountAmount"]);
        line["amountExcludingTax"] = json_number(&amount);
        Ok(())
    }

    fn complete(&mut self, set: &Set, value: &mut Value, now: Timestamp) -> Outcome<()> {
        if value["code"] == "" {
            return Err(Failure::new(400, "BadRequest_RequiredParamNotProvided", "The code must have a value."));
        }
        if let Some(id) = value["customerId"].as_str() {
            let customer = self.store.get(Set::named("customers")?, id);
            let customer = customer.map_err(|_| Failure::rule("A customerNumber or a customerId must be provided."))?;
            if customer.value["blocked"] != "_x0020_" {
                return Err(Failure::rule(format!("Customer {} is blocked.", customer.text("number"))));
            }
            value["customerName"] = customer.value["displayName"].clone();
        }
        for name in ["orderDate", "invoiceDate", "postingDate"] {
            if value[name] == "0001-01-01" {
                value[name] = now.strftime("%F").to_string().into();
            }
        }
        if value["currencyCode"] == "" {
            value["currencyCode"] = LOCAL_CURRENCY.into();
        }
        while let Some(series) = set.series.filter(|_| value["number"] == "") {
            self.last_number += 1;
            let number = format!("{series}{:05}", self.last_number);
            if self.store.find(set, &number).is_none() {
                value["number"] = number.into();
            }
        }
        Ok(())
    }

    /// A line changes its document's total and notifies as the document, whose timestamp stays.
    fn announce(&mut self, set: &'static Set, value: &Value, kind: &'static str, at: Timestamp) -> Outcome<()> {
        let Some((parent, field)) = set.parent.filter(|_| set.is_lines()) else {
            self.changes.push(Change { set, id: text(value, "id").to_owned(), kind, at });
            return Ok(());
        };
        let (parent, id) = (Set::named(parent)?, text(value, field));
        let total = self.store.children(set, id).iter().map(|line| decimal(&line.value["amountExcludingTax"])).sum();
        self.changes.push(Change { set: parent, id: id.to_owned(), kind: "updated", at });
        self.store.recalculate(parent, id, "totalAmountExcludingTax", json_number(&total))
    }
}

fn missing_relation(failure: Failure) -> Failure {
    Failure::new(400, "Internal_InvalidTableRelation", failure.message)
}

fn decimal(value: &Value) -> BigDecimal {
    value.to_string().parse().unwrap_or_default()
}

fn json_number(number: &BigDecimal) -> Value {
    field::number(&number.normalized().to_plain_string()).unwrap_or(json!(0))
}
