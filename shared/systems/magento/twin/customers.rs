//! Customers and their addresses.

use serde_json::{Value, json};

use super::{Call, Database, Error, Outcome, blank, existing, id, list, merge, search, text};

const COLUMNS: &str = "entity_id email firstname lastname middlename prefix suffix group_id store_id website_id taxvat \
                       dob gender created_at updated_at";

fn require(record: &Value, fields: &str) -> Outcome<()> {
    let missing = fields.split(' ').filter(|&field| blank(&record[field]) || record[field] == json!([]));
    let mut errors: Vec<_> = missing.map(Error::required).collect();
    if errors.len() > 1 {
        return Err(Error::several("One or more input exceptions have occurred.", errors));
    }
    errors.pop().map_or(Ok(()), Err)
}

fn check_names(customer: &Value) -> Outcome<()> {
    let is_allowed = |it: char| it.is_alphanumeric() || it.is_whitespace() || ",-_.'’`&".contains(it);
    let mut names = [("firstname", "First Name"), ("middlename", "Middle Name"), ("lastname", "Last Name")].into_iter();
    let invalid = names.find(|(field, _)| !text(&customer[*field]).chars().all(is_allowed));
    invalid.map_or(Ok(()), |(_, label)| Err(Error::invalid(&format!("{label} is not valid!"))))
}

impl Database {
    pub(super) fn create_customer(&mut self, call: &Call) -> Outcome {
        require(&call.arguments["customer"], "email firstname lastname")?;
        let id = self.next_id("customer");
        let website = self.website_of(call.store());
        self.save_customer(call, id, json!({"id": id, "website_id": website, "created_at": call.now, "addresses": []}))
    }

    pub(super) fn update_customer(&mut self, call: &Call) -> Outcome {
        let given = &call.arguments["customer"];
        let id = existing(&self.customers, "customerId", &given["id"])?;
        require(given, "email firstname lastname website_id")?;
        self.save_customer(call, id, self.customers[&id].clone())
    }

    /// An omitted group or store falls back to the default, on an update too.
    fn save_customer(&mut self, call: &Call, key: u64, mut customer: Value) -> Outcome {
        let (given, before) = (&call.arguments["customer"], customer.clone());
        merge(&mut customer, &json!({"group_id": 1, "store_id": null}));
        merge(&mut customer, given);
        check_names(&customer)?;
        // The shop has defined no attributes of its own for customers, and drops what it does not know.
        merge(&mut customer, &json!({"custom_attributes": null}));
        merge(&mut customer, &json!({"id": key, "created_at": before["created_at"], "updated_at": call.now}));
        self.check_website(&customer["website_id"])?;
        let mut views = self.views.iter().filter(|view| view["website_id"] == customer["website_id"]);
        let view = views.find(|view| given.get("store_id").is_none_or(|store| *store == view["id"]));
        let view = view.ok_or_else(|| Error::invalid("The store view is not in the associated website."))?;
        customer["store_id"] = view["id"].clone();
        if !id(&customer["group_id"]).is_some_and(|group| self.customer_groups.contains(&group)) {
            return Err(Error::invalid("The specified customer group id does not exist."));
        }
        let email = text(&customer["email"]);
        if !email.split_once('@').is_some_and(|(name, host)| !name.is_empty() && host.contains('.'))
            || email.contains(' ')
        {
            return Err(Error::invalid("\"%1\" is not a valid email address.").with(json!(["Email"])));
        }
        let mut others = self.customers.iter().filter(|(other, _)| **other != key).map(|(_, other)| other);
        if others.any(|it| text(&it["email"]).eq_ignore_ascii_case(email) && it["website_id"] == customer["website_id"])
        {
            return Err(Error::invalid(
                "A customer with the same email address already exists in an associated website.",
            ));
        }
        let addresses = list(&customer["addresses"]).iter().map(|address| self.address(&before, address));
        customer["addresses"] = addresses.collect::<Outcome>()?;
        for role in ["default_billing", "default_shipping"] {
            let address = list(&customer["addresses"]).iter().rfind(|address| address[role] == true);
            let address = address.map(|address| address["id"].to_string());
            merge(&mut customer, &json!({role: address}));
        }
        self.customers.insert(key, customer.clone());
        Ok(customer)
    }

    fn address(&mut self, customer: &Value, given: &Value) -> Outcome {
        let mut address = match given.get("id") {
            None => json!({"id": self.next_id("address")}),
            Some(id) => {
                let stored = list(&customer["addresses"]).iter().find(|address| address["id"] == *id);
                stored.ok_or_else(|| Error::no_entity("addressId", id))?.clone()
            }
        };
        merge(&mut address, given);
        address["customer_id"] = customer["id"].clone();
        require(&address, "firstname lastname street city telephone postcode country_id")?;
        Ok(address)
    }

    pub(super) fn get_customer(&mut self, call: &Call) -> Outcome {
        Ok(self.customers[&existing(&self.customers, "customerId", &call.arguments["customerId"])?].clone())
    }

    pub(super) fn search_customers(&mut self, call: &Call) -> Outcome {
        search(
            call,
            self.customers.values(),
            |field| COLUMNS.split(' ').any(|column| column == field),
            |customer, field| &customer[if field == "entity_id" { "id" } else { field }],
            Value::clone,
        )
    }

    pub(super) fn delete_customer(&mut self, call: &Call) -> Outcome {
        let id = existing(&self.customers, "customerId", &call.arguments["customerId"])?;
        self.customers.remove(&id);
        for order in self.orders.values_mut().filter(|order| order["customer_id"] == id) {
            merge(order, &json!({"customer_id": null}));
        }
        Ok(true.into())
    }
}
