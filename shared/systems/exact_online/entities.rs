//! The endpoints of Exact Online: `sync/Service/Entity`, `bulk/Service/Entity` and `Service/Entity`.

use erpsync_config::system::{Changed, Entity, KeyType, NameList, spelling};

/// The topic that Exact once had for the ledger. Its events are taken, but it is not subscribed to.
pub(super) const RETIRED_TOPIC: &str = "FinancialTransactions";

/// Each sync endpoint with its `EntityType` in the feed of deletes, or 0 if it has none.
const SYNC: &[(&str, &[(&str, u32)])] = &[
    ("Financial", &[("TransactionLines", 1), ("GLAccounts", 7), ("GLClassifications", 18)]),
    ("CRM", &[("Accounts", 2), ("Addresses", 3), ("Contacts", 5), ("QuotationHeaders", 34), ("QuotationLines", 35)]),
    ("Documents", &[("DocumentAttachments", 4), ("Documents", 6)]),
    ("Logistics", &[("Items", 9), ("SalesItemPrices", 8), ("PurchaseItemPrices", 8), ("SupplierItem", 30)]),
    ("Cashflow", &[("PaymentTerms", 10)]),
    ("SalesInvoice", &[("SalesInvoices", 13)]),
    (
        "SalesOrder",
        &[("SalesOrderHeaders", 32), ("SalesOrderLines", 33), ("GoodsDeliveries", 16), ("GoodsDeliveryLines", 17)],
    ),
    ("PurchaseOrder", &[("PurchaseOrders", 22)]),
    ("Sales", &[("SalesPriceListVolumeDiscounts", 31)]),
    ("Subscription", &[("Subscriptions", 23), ("SubscriptionLines", 24)]),
    (
        "Inventory",
        &[
            ("StockPositions", 15),
            ("ItemWarehouses", 19),
            ("StorageLocationStockPositions", 20),
            ("SerialBatchNumbers", 28),
            ("StockSerialBatchNumbers", 29),
            ("ItemStorageLocations", 41),
        ],
    ),
    ("Project", &[("TimeCostTransactions", 14), ("Projects", 21), ("ProjectWBS", 25), ("ProjectPlanning", 26)]),
    (
        "Manufacturing",
        &[
            ("ShopOrders", 36),
            ("ShopOrderMaterialPlans", 37),
            ("ShopOrderRoutingStepPlans", 38),
            ("ShopOrderPurchasePlanning", 50),
            ("ShopOrderSubOrders", 51),
            ("MaterialIssues", 53),
            ("BillOfMaterialMaterials", 54),
            ("BillOfMaterialVersions", 55),
        ],
    ),
    (
        "HRM",
        &[
            ("LeaveAbsenceHoursByDay", 27),
            ("Schedules", 39),
            ("ScheduleEntries", 40),
            ("AbsenceRegistrations", 0),
            ("AbsenceRegistrationTransactions", 0),
            ("LeaveRegistrations", 0),
            ("LeaveBuildUpRegistrations", 0),
        ],
    ),
    (
        "Payroll",
        &[
            ("Employees", 42),
            ("Employments", 43),
            ("EmploymentContracts", 44),
            ("EmploymentOrganizations", 45),
            ("EmploymentCLAs", 46),
            ("EmploymentSalaries", 47),
            ("BankAccounts", 48),
            ("EmploymentTaxAuthoritiesGeneral", 49),
        ],
    ),
];

const LEDGER_TOPICS: NameList =
    &["BankEntries", "CashEntries", "GeneralJournalEntries", "PurchaseEntries", "SalesEntries", RETIRED_TOPIC];

/// Ordinary and bulk endpoints whose records stand in a sync endpoint of another name.
const RENAMED_IN_SYNC: NameList = &["SalesOrders", "Quotations", "SalesInvoiceLines", "PurchaseOrderLines"];

/// These have no `Modified`, except perhaps as sync endpoints.
const WITHOUT_TIMESTAMP: NameList = &[
    "QuotationLines",
    "SalesInvoiceLines",
    "SalesOrderLines",
    "SubscriptionLines",
    "DocumentAttachments",
    "MaterialIssues",
    "BillOfMaterialMaterials",
];

pub(super) fn is_sync(path: &str) -> bool {
    family(path) == Some("sync")
}

pub(super) fn is_read_only(path: &str) -> bool {
    family(path).is_some()
}

/// The number by which the feed of deletes names a sync endpoint's records.
pub(super) fn entity_type(path: &str) -> Option<u32> {
    sync_endpoints().find(|(own, _)| own == path).map(|(_, number)| number).filter(|number| *number != 0)
}

/// Whether an endpoint that is not `sync/` refuses a read without a filter, which it does if it has a `sync/` form.
pub(super) fn demands_filter(path: &str) -> bool {
    let name = last_part(path);
    let in_sync = SYNC.iter().any(|(service, entities)| {
        let same_service = name != "BankAccounts" || path.to_lowercase().contains(&service.to_lowercase());
        same_service && entities.iter().any(|(own, _)| *own == name)
    });
    !is_sync(path) && (in_sync || RENAMED_IN_SYNC.contains(&name))
}

pub(super) fn lacks_timestamp(path: &str) -> bool {
    !is_sync(path) && WITHOUT_TIMESTAMP.contains(&last_part(path))
}

pub(super) fn lacks_division(path: &str) -> bool {
    matches!(last_part(path), "DocumentAttachments" | "MaterialIssues")
        || path.to_lowercase().ends_with("payroll/bankaccounts")
}

/// The sync endpoints, for suggestions.
pub(super) fn sync_endpoints() -> impl Iterator<Item = (String, u32)> {
    SYNC.iter().flat_map(|(service, entities)| {
        entities.iter().map(move |(name, number)| (format!("sync/{service}/{name}"), *number))
    })
}

fn family(path: &str) -> Option<&'static str> {
    spelling(["sync", "bulk"], path.split('/').next()?)
}

fn last_part(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or_default()
}

pub(super) fn entity(written: &str) -> Option<Entity> {
    let is_sync = is_sync(written);
    let path = if is_sync {
        sync_endpoints().map(|(path, _)| path).find(|path| path.eq_ignore_ascii_case(written))?
    } else {
        let (before, name) = written.rsplit_once('/')?;
        let known = SYNC.iter().flat_map(|(_, entities)| entities.iter().map(|(name, _)| *name));
        let known = known.chain([RENAMED_IN_SYNC, LEDGER_TOPICS, &["Journals"]].concat());
        format!("{before}/{}", spelling(known, name)?)
    };
    let name = last_part(&path);
    let (topics, is_line) = topics(name);
    let (label, matches): (_, NameList) = match name {
        "Accounts" => (Some("Name"), &["Code"]),
        "Items" | "GLAccounts" | "Projects" | "Journals" => (Some("Code"), &["Code"]),
        "SalesOrders" | "SalesInvoices" => (None, &["YourRef", "OrderedBy"]),
        "PurchaseOrders" | "PurchaseEntries" => (None, &["YourRef", "Supplier"]),
        "SalesEntries" => (None, &["YourRef", "Customer"]),
        "Quotations" => (None, &["YourRef", "OrderAccount"]),
        _ => (None, &[]),
    };
    let key = key(name, is_sync);
    let changed = if is_sync { Changed::RowVersion("Timestamp") } else { Changed::Field("Modified") };
    Some(Entity {
        key,
        key_type: KeyType::Guid,
        changed: (!lacks_timestamp(&path)).then_some(changed),
        label,
        fields: fields(name),
        topics,
        is_line,
        matches,
        is_document: !is_sync && key != ["ID"],
        name: path,
    })
}

fn key(name: &str, is_sync: bool) -> NameList {
    match name {
        "GoodsDeliveries" | "Subscriptions" => &["EntryID"],
        "MaterialIssues" => &["StockTransactionId"],
        _ if is_sync => &["ID"],
        "SalesOrders" => &["OrderID"],
        "SalesInvoices" => &["InvoiceID"],
        "PurchaseOrders" => &["PurchaseOrderID"],
        "Quotations" => &["QuotationID"],
        _ if LEDGER_TOPICS.contains(&name) => &["EntryID"],
        _ => &["ID"],
    }
}

/// The entity's event topics, and whether those events carry the key of its header instead of its own.
fn topics(name: &str) -> (NameList, bool) {
    const OF_THE_SAME_NAME: NameList = &[
        "Accounts",
        "Contacts",
        "Documents",
        "DocumentAttachments",
        "Items",
        "GLAccounts",
        "ProjectPlanning",
        "SalesInvoices",
        "SalesOrders",
        "PurchaseOrders",
        "Quotations",
        "GoodsDeliveries",
        "Subscriptions",
        "BankEntries",
        "CashEntries",
        "GeneralJournalEntries",
        "PurchaseEntries",
        "SalesEntries",
    ];
    let of_header: NameList = match name {
        "TransactionLines" => LEDGER_TOPICS,
        "SalesOrderHeaders" | "SalesOrderLines" => &["SalesOrders"],
        "SalesInvoiceLines" => &["SalesInvoices"],
        "PurchaseOrderLines" => &["PurchaseOrders"],
        "QuotationHeaders" | "QuotationLines" => &["Quotations"],
        "GoodsDeliveryLines" => &["GoodsDeliveries"],
        "SubscriptionLines" => &["Subscriptions"],
        "TimeCostTransactions" => &["TimeTransactions", "CostTransactions"],
        "StockPositions" => &["StockPositions"],
        _ => {
            let own = OF_THE_SAME_NAME.iter().find(|own| **own == name);
            return (own.map_or(&[], std::slice::from_ref), false);
        }
    };
    (of_header, true)
}

/// The default `fields`. They hold other records' keys but not their names, which can change without this row changing.
fn fields(name: &str) -> NameList {
    match name {
        "Accounts" => &[
            "Code",
            "Name",
            "Status",
            "IsSupplier",
            "Email",
            "Phone",
            "AddressLine1",
            "Postcode",
            "City",
            "Country",
            "VATNumber",
            "Created",
            "Modified",
        ],
        "GLAccounts" => {
            &["Code", "Description", "Type", "BalanceSide", "BalanceType", "IsBlocked", "Created", "Modified"]
        }
        "Items" => &["Code", "Description", "IsSalesItem", "IsStockItem", "CostPriceStandard", "Created", "Modified"],
        "TransactionLines" => &[
            "EntryID",
            "EntryNumber",
            "LineNumber",
            "Date",
            "FinancialYear",
            "FinancialPeriod",
            "JournalCode",
            "GLAccount",
            "Account",
            "Description",
            "AmountDC",
            "AmountFC",
            "Currency",
            "Type",
            "Status",
            "Created",
            "Modified",
        ],
        _ => &[],
    }
}
