//! The entity sets of Business Central's API v2.0.

use erpsync_config::system::{Changed, Entity, KeyType, NameList, spelling};

const BY_NUMBER: NameList = &["items", "customers", "vendors", "contacts", "employees", "accounts", "bankAccounts"];

const BY_CODE: NameList = &[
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

const SALES_DOCUMENTS: NameList =
    &["salesQuotes", "salesOrders", "salesInvoices", "salesCreditMemos", "salesShipments"];

const PURCHASE_DOCUMENTS: NameList = &["purchaseOrders", "purchaseInvoices", "purchaseCreditMemos", "purchaseReceipts"];

const OTHERS: NameList = &["itemVariants", "itemLedgerEntries", "generalLedgerEntries"];

pub(super) fn entity(written: &str) -> Option<Entity> {
    let all = [BY_NUMBER, BY_CODE, SALES_DOCUMENTS, PURCHASE_DOCUMENTS, OTHERS];
    let name = spelling(all.concat(), written)?;
    let (label, matches): (_, NameList) = match name {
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
        // Older releases give variants and locations no timestamp.
        changed: (!matches!(name, "itemVariants" | "locations")).then_some(Changed::Field("lastModifiedDateTime")),
        label,
        matches,
        is_document: SALES_DOCUMENTS.contains(&name) || PURCHASE_DOCUMENTS.contains(&name),
        ..Entity::default()
    })
}
