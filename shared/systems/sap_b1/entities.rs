//! The entity sets of SAP Business One's Service Layer.

use erpsync_config::system::{Changed, Entity, KeyType, NameList, spelling};

const DOCUMENTS: NameList = &[
    "Quotations",
    "Orders",
    "DeliveryNotes",
    "ReturnRequest",
    "Returns",
    "DownPayments",
    "Invoices",
    "CreditNotes",
    "CorrectionInvoice",
    "CorrectionInvoiceReversal",
    "PurchaseRequests",
    "PurchaseQuotations",
    "PurchaseOrders",
    "PurchaseDeliveryNotes",
    "GoodsReturnRequest",
    "PurchaseReturns",
    "PurchaseDownPayments",
    "PurchaseInvoices",
    "PurchaseCreditNotes",
    "CorrectionPurchaseInvoice",
    "CorrectionPurchaseInvoiceReversal",
    "InventoryGenEntries",
    "InventoryGenExits",
    "Drafts",
];

/// Each with its key and the key's type.
const OTHERS: &[(&str, NameList, KeyType)] = &[
    ("Items", &["ItemCode"], KeyType::Text),
    ("BusinessPartners", &["CardCode"], KeyType::Text),
    ("Warehouses", &["WarehouseCode"], KeyType::Text),
    ("ChartOfAccounts", &["Code"], KeyType::Text),
    ("ProductTrees", &["TreeCode"], KeyType::Text),
    ("SpecialPrices", &["ItemCode", "CardCode"], KeyType::Text),
    ("ItemGroups", &["Number"], KeyType::Whole),
    ("PriceLists", &["PriceListNo"], KeyType::Whole),
    ("EmployeesInfo", &["EmployeeID"], KeyType::Whole),
    ("SalesPersons", &["SalesEmployeeCode"], KeyType::Whole),
    ("SalesOpportunities", &["SequentialNo"], KeyType::Whole),
    ("ServiceCalls", &["ServiceCallID"], KeyType::Whole),
    ("Activities", &["ActivityCode"], KeyType::Whole),
    ("BinLocations", &["AbsEntry"], KeyType::Whole),
    ("BatchNumberDetails", &["DocEntry"], KeyType::Whole),
    ("SerialNumberDetails", &["DocEntry"], KeyType::Whole),
    ("StockTransfers", &["DocEntry"], KeyType::Whole),
    ("StockTransferDrafts", &["DocEntry"], KeyType::Whole),
    ("InventoryTransferRequests", &["DocEntry"], KeyType::Whole),
    ("ProductionOrders", &["AbsoluteEntry"], KeyType::Whole),
    ("IncomingPayments", &["DocEntry"], KeyType::Whole),
    ("JournalEntries", &["JdtNum"], KeyType::Whole),
];

pub(super) fn entity(written: &str) -> Option<Entity> {
    let timestamp = |time, created| Some(Changed::Split { date: "UpdateDate", time, created });
    if let Some(name) = spelling(DOCUMENTS.iter().copied(), written) {
        return Some(Entity {
            name: name.into(),
            key: &["DocEntry"],
            key_type: KeyType::Whole,
            changed: timestamp(Some("UpdateTime"), Some("CreationDate")),
            label: Some("DocNum"),
            matches: &["NumAtCard", "CardCode"],
            is_document: true,
            ..Entity::default()
        });
    }
    if written.starts_with("U_") {
        return Some(Entity { name: written.into(), key: &["Code"], matches: &["Code"], ..Entity::default() });
    }
    let &(name, key, key_type) = OTHERS.iter().find(|(name, ..)| name.eq_ignore_ascii_case(written))?;
    let changed = match name {
        "Items" | "BusinessPartners" | "EmployeesInfo" => timestamp(Some("UpdateTime"), Some("CreateDate")),
        "SalesOpportunities" => timestamp(Some("UpdateTime"), None),
        "ServiceCalls" => timestamp(Some("UpdatedTime"), Some("CreationDate")),
        "StockTransfers" | "InventoryTransferRequests" => timestamp(None, Some("CreationDate")),
        _ => None,
    };
    let (label, matches): (_, NameList) = match name {
        "Items" => (Some("ItemName"), key),
        "BusinessPartners" => (Some("CardName"), key),
        "ItemGroups" => (Some("GroupName"), &["GroupName"]),
        "PriceLists" => (Some("PriceListName"), &["PriceListName"]),
        _ => (None, if key_type == KeyType::Text { key } else { &[] }),
    };
    let is_document =
        name.contains("Transfer") || matches!(name, "ProductionOrders" | "IncomingPayments" | "JournalEntries");
    Some(Entity { name: name.into(), key, key_type, changed, label, matches, is_document, ..Entity::default() })
}
