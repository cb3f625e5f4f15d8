//! POST, PUT and DELETE on ordinary endpoints.

use serde_json::{Map, Value, json};

use super::{Books, Call, LINES, Resource, bad_request, error, merge, normalize, render, schema};
use crate::{Reply, Scalar, Type};

/// Exact fills these, whatever is sent.
const IGNORED: [&str; 4] = ["__metadata", "Division", "Created", "Modified"];
/// Fields that must name a row of another resource.
const REFERENCES: [(&str, &str); 2] = [("OrderedBy", "Accounts"), ("Item", "Items")];

impl Call<'_> {
    pub(super) fn write(&self, books: &mut Books, redirect: &str) -> Result<Reply, Reply> {
        let resource = self.endpoint.resource;
        match (self.request.method.as_str(), self.key) {
            ("POST", None) => return self.create(books, redirect),
            ("PUT", Some(_)) => {
                let mut row = self.keyed_row(books.table(resource.name))?;
                let mut fields = checked(resource, self.body()?)?;
                fields[resource.key()] = row[resource.key()].clone();
                merge(&mut row, fields.clone());
                check_rules(books, resource, &row)?;
                books.save(resource, fields);
            }
            ("DELETE", Some(_)) => {
                let row = self.keyed_row(books.table(resource.name))?;
                books.delete(resource, &row);
            }
            _ => return Err(error(405, "The method is not allowed on this URI.")),
        }
        Ok(Reply::empty(204))
    }

    fn body(&self) -> Result<Value, Reply> {
        if !self.request.header("content-type").is_some_and(|kind| kind.contains("application/json")) {
            return Err(error(415, "Unsupported media type requested."));
        }
        self.request.json().filter(Value::is_object).ok_or_else(|| malformed("The body is not a JSON object."))
    }

    fn create(&self, books: &mut Books, redirect: &str) -> Result<Reply, Reply> {
        let resource = self.endpoint.resource;
        let mut body = self.body()?;
        let lines = body.as_object_mut().filter(|_| self.endpoint.has_lines()).and_then(|it| it.shift_remove(LINES));
        let mut fields = checked(resource, body)?;
        check_rules(books, resource, &fields)?;
        check_key_is_free(books, resource, &fields)?;
        let sent = fields.clone();
        let row = match resource.name {
            "WebhookSubscriptions" => books.subscribe(fields, redirect)?,
            "SalesOrders" => create_order(books, fields, lines.unwrap_or_default())?,
            LINES if books.table("SalesOrders").get(fields["OrderID"].clone()).is_none() => {
                return Err(bad_request("Invalid reference: OrderID"));
            }
            "Accounts" if fields["Code"].is_null() => {
                fields["Code"] = (900_000 + books.new_number()).to_string().into();
                books.save(resource, fields)
            }
            _ => books.save(resource, fields),
        };
        let filled_in = self.request.header("prefer").is_some_and(|it| it.contains("return=representation"));
        let mut echo = sent;
        echo[resource.key()] = row[resource.key()].clone();
        let entity = books.table(resource.name).entity();
        let shown = render::project(&self.root, self.endpoint, entity, if filled_in { &row } else { &echo }, &[]);
        let location = shown["__metadata"]["uri"].as_str().unwrap_or_default().to_owned();
        Ok(self.single(201, entity, shown).header("location", location))
    }
}

/// Stores nothing unless all lines are good.
fn create_order(books: &mut Books, fields: Value, lines: Value) -> Result<Value, Reply> {
    let (orders, order_lines) = (schema::resource("SalesOrders"), schema::resource(LINES));
    let lines = lines.get("results").unwrap_or(&lines).as_array().filter(|lines| !lines.is_empty());
    let lines = lines.ok_or_else(|| bad_request("Mandatory: SalesOrderLines"))?;
    let id = if fields["OrderID"].is_null() { books.new_guid().into() } else { fields["OrderID"].clone() };
    let complete = |(line, number): (&Value, u32)| -> Result<Value, Reply> {
        let mut line = checked(order_lines, line.clone())?;
        merge(&mut line, json!({"OrderID": id, "LineNumber": number}));
        check_rules(books, order_lines, &line)?;
        check_key_is_free(books, order_lines, &line)?;
        Ok(line)
    };
    for line in lines.iter().zip(1..).map(complete).collect::<Result<Vec<_>, _>>()? {
        books.store(order_lines, line);
    }
    let today = books.wall_clock().date().to_string();
    let mut order = json!({"OrderNumber": books.new_number(), "OrderDate": today, "Status": 12, "Currency": "EUR"});
    merge(&mut order, fields);
    order["OrderID"] = id;
    Ok(books.save(orders, order))
}

fn malformed(reason: &str) -> Reply {
    bad_request(format!("Error processing request stream. {reason}"))
}

/// The writable fields of a body, if all are known and of their type.
fn checked(resource: &Resource, body: Value) -> Result<Value, Reply> {
    let Value::Object(body) = body else { return Err(malformed("An entity must be a JSON object.")) };
    let fields: Map<_, _> = body.into_iter().filter(|(name, _)| !IGNORED.contains(&name.as_str())).collect();
    for (name, value) in &fields {
        let Some(kind) = resource.kind(name) else {
            let owner = format!("{}.{}", schema::NAMESPACE, resource.name.trim_end_matches('s'));
            return Err(malformed(&format!("The property name '{name}' specified for type '{owner}' is not valid.")));
        };
        let fits = match Scalar::of_json(value, kind, &schema::zone()) {
            Scalar::Null => value.is_null(),
            Scalar::Text(_) => value.is_string(),
            Scalar::Number(number) => {
                number.fractional_digit_count().abs() <= 308 && (kind == Type::Decimal || number.is_integer())
            }
            _ => true,
        };
        if !fits {
            return Err(malformed(&format!("The value of the property '{name}' is not of its type.")));
        }
    }
    let mut fields = Value::Object(fields);
    normalize(resource, &mut fields);
    Ok(fields)
}

fn check_rules(books: &Books, resource: &Resource, row: &Value) -> Result<(), Reply> {
    if let Some(name) = resource.required.iter().find(|name| row[**name].is_null() || row[**name] == "") {
        return Err(bad_request(format!("Mandatory: {name}")));
    }
    let dangles =
        |field: &str, target: &str| !row[field].is_null() && books.table(target).get(row[field].clone()).is_none();
    if let Some((field, _)) = REFERENCES.iter().find(|(field, target)| dangles(field, target)) {
        return Err(bad_request(format!("Invalid reference: {field}")));
    }
    let is_other = |holder: &Value| holder[resource.key()] != row[resource.key()];
    if !row["Code"].is_null() && books.rows_where(resource.name, "Code", &row["Code"]).iter().any(is_other) {
        return Err(error(500, "Data already exists"));
    }
    Ok(())
}

fn check_key_is_free(books: &Books, resource: &Resource, fields: &Value) -> Result<(), Reply> {
    let taken = books.table(resource.name).get(fields[resource.key()].clone());
    taken.map_or(Ok(()), |_| Err(error(500, "Data already exists")))
}
