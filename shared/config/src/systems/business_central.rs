//! The entity sets of Business Central's API v2.0.

use super::{Changed, Entity, KeyType, Names, spelling};

const BY_NUMBER: Names = &["items", "customers", "vendors", "contacts", "employees", "accounts", "bankAccounts"];

const BY_CODE: Names = &[
    "itemCategories",
    "currencies",
    "unitsOfMeasure",
    "paymentTerms",
    "paymentMethods",
    "shipmentMethods",
    "countriesRegions",
    "locations",
    "dimensions",
    "taxGroups",
    "taxAreas",
    "journals",
];

const SALES_DOCUMENTS: Names = &["salesQuotes", "salesOrders", "salesInvoices", "salesCreditMemos", "salesShipments"];

const PURCHASE_DOCUMENTS: Names = &["purchaseOrders", "purchaseInvoices", "purchaseCreditMemos", "purchaseReceipts"];

const OTHERS: Names = &["itemVariants", "itemLedgerEntries", "generalLedgerEntries"];

pub(super) fn entity(written: &str) -> Option<Entity> {
    let all = [BY_NUMBER, BY_CODE, SALES_DOCUMENTS, PURCHASE_DOCUMENTS, OTHERS];
    let name = spelling(all.concat(), written)?;
    let (label, matches): (_, Names) = match name {
        _ if BY_NUMBER.contains(&name) => (Some("number"), &["number"]),
        _ if BY_CODE.contains(&name) => (Some("code"), &["code"]),
        _ if SALES_DOCUMENTS.contains(&name) => (Some("number"), &["externalDocumentNumber", "customerNumber"]),
        "purchaseInvoices" => (Some("number"), &["vendorInvoiceNumber", "vendorNumber"]),
        _ if PURCHASE_DOCUMENTS.contains(&name) => (Some("number"), &["number"]),
        "itemVariants" => (Some("code"), &["code", "itemNumber", "itemId"]),
        _ => (None, &[]),
    };
    Some(Entity {
        name: name.into(),
        key: &["id"],
        key_type: KeyType::Guid,
        // Older releases give variants and locations no stamp.
        changed: (!matches!(name, "itemVariants" | "locations")).then_some(Changed::Field("lastModifiedDateTime")),
        label,
        matches,
        is_document: SALES_DOCUMENTS.contains(&name) || PURCHASE_DOCUMENTS.contains(&name),
        ..Entity::default()
    })
}
