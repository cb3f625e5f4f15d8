//! What is special to documents: checks, stock, closing and drafts.

use bigdecimal::BigDecimal;
use serde_json::{Value, json};

use super::{Database, Key, Kind, Merge, Refusal, amount, children, member, number, rows, scalar};

const DEFAULT_WAREHOUSE: &str = "01";
/// The object type of a delivery, whose invoice moves no stock again.
const DELIVERY: i64 = 15;

fn lines(document: &Value) -> impl Iterator<Item = &Value> {
    rows(&document["DocumentLines"]).iter().chain(rows(&document["StockTransferLines"]))
}

impl Database {
    pub(super) fn check_document(&self, set: &str, document: &Value) -> Result<(), Refusal> {
        let exists = |set: &str, code: &Value| self.sets[set].rows.contains_key(&vec![scalar(code)]);
        let has_partner = !["InventoryGen", "StockTransfer", "Drafts"].iter().any(|start| set.starts_with(start));
        if set == "Drafts" && document["DocObjectCode"].is_null() {
            Err(Refusal::invalid("A draft needs a DocObjectCode"))
        } else if has_partner && !exists("BusinessPartners", &document["CardCode"]) {
            Err(Refusal::invalid(format!("Invalid BP code {} [CardCode]", document["CardCode"])))
        } else if set == "Orders" && document["DocDueDate"].is_null() {
            Err(Refusal::new(400, -10, "Enter due date [ORDR.DocDueDate]"))
        } else if lines(document).next().is_none() && !set.contains("Payment") {
            Err(Refusal::invalid("The document has no lines"))
        } else if lines(document).any(|line| !exists("Items", &line["ItemCode"])) {
            Err(Refusal::not_found())
        } else {
            Ok(())
        }
    }

    /// Books a document's effect on stock, or with `sign` -1 takes it back.
    pub(super) fn post_stock(&mut self, set: &str, document: &Value, sign: i32) {
        for line in lines(document).filter(|_| document["Cancelled"] != "tYES") {
            let (item, quantity) = (&line["ItemCode"], amount(&line["Quantity"]) * BigDecimal::from(sign));
            let warehouse = |own: &str, general: &str| {
                line[own].as_str().or(document[general].as_str()).unwrap_or(DEFAULT_WAREHOUSE)
            };
            let (column, quantity) = match set {
                "InventoryGenEntries" | "PurchaseDeliveryNotes" | "Returns" | "CreditNotes" => ("InStock", quantity),
                "InventoryGenExits" | "DeliveryNotes" => ("InStock", -quantity),
                "Invoices" if line["BaseType"] != DELIVERY => ("InStock", -quantity),
                "Orders" if document["DocumentStatus"] == "bost_Open" => ("Committed", quantity),
                "StockTransfers" => {
                    self.move_stock(item, warehouse("FromWarehouseCode", "FromWarehouse"), "InStock", &-&quantity);
                    ("InStock", quantity)
                }
                _ => continue,
            };
            self.move_stock(item, warehouse("WarehouseCode", "ToWarehouse"), column, &quantity);
        }
    }

    fn move_stock(&mut self, item: &Value, warehouse: &str, column: &str, quantity: &BigDecimal) {
        const STOCK: &str = "ItemWarehouseInfoCollection";
        let Ok(mut item) = self.row("Items", &vec![scalar(item)]) else { return };
        let present = json!({STOCK: [{"WarehouseCode": warehouse}]});
        Merge::default().apply(&self.sets["Items"].shape.fields, &mut item, &present).expect("the code was checked");
        let add = |value: &mut Value| *value = number(&(amount(value) + quantity));
        children(&mut item, STOCK)
            .filter(|row| row["WarehouseCode"] == warehouse)
            .for_each(|row| add(&mut row[column]));
        add(&mut item[if column == "InStock" { "QuantityOnStock" } else { "QuantityOrderedByCustomers" }]);
        self.store("Items", item);
    }

    pub(super) fn close(&mut self, set: &str, key: &Key, cancels: bool) -> Result<(), Refusal> {
        let mut document = self.row(set, key)?;
        if document["DocumentStatus"] != "bost_Open" {
            return Err(Refusal::not_allowed());
        }
        document["DocumentStatus"] = "bost_Close".into();
        document["Cancelled"] = if cancels { "tYES" } else { "tNO" }.into();
        self.update(set, key, document, if cancels { "C" } else { "L" })
    }

    /// Stores a document as a draft of it, or a draft as its document.
    pub(super) fn copy_document(&mut self, mut document: Value, into: &str) -> Result<Value, Refusal> {
        for name in ["DocEntry", "DocNum", "DataVersion", "CreationDate", "DocTime", "UpdateDate", "UpdateTime"] {
            document.get_mut(name).map(Value::take);
        }
        let copy = self.prepare(into, &document, Merge { privileged: true, ..Merge::default() })?;
        Ok(self.create(into, copy))
    }

    /// The `DocObjectCode` of a set's documents.
    pub(super) fn object_code(&self, set: &str) -> Option<&'static str> {
        let shape = &self.sets.get(set)?.shape;
        let Kind::Enum(_, members) = shape.field("DocObjectCode").ok()?.kind else { return None };
        member(members, shape.object_type)
    }

    /// The draft stays behind, closed.
    pub(super) fn approve(&mut self, key: &Key) -> Result<Value, Refusal> {
        let draft = self.row("Drafts", key)?;
        let set = self.sets.keys().find(|set| self.object_code(set).is_some_and(|code| draft["DocObjectCode"] == code));
        let set = set.ok_or_else(Refusal::not_allowed)?.clone();
        self.close("Drafts", key, false)?;
        self.copy_document(draft, &set)
    }
}
