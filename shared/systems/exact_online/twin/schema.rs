//! The resources, and the endpoints that serve them.

use jiff::tz::TimeZone;

use crate::Entity;
use crate::Type::{self, Boolean, DateTime, Decimal as Double, Guid, Int32, Int64, String as Text};

pub(super) const NAMESPACE: &str = "Exact.Web.Api.Models";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Family {
    Ordinary,
    Bulk,
    Sync,
}

pub(super) struct Resource {
    pub name: &'static str,
    /// The key comes first.
    pub fields: &'static [(&'static str, Type)],
    pub paths: &'static [&'static str],
    pub unfilterable: &'static [&'static str],
    pub required: &'static [&'static str],
    pub methods: &'static [&'static str],
    pub scope: &'static str,
    /// Its number in `sync/Deleted`.
    pub entity_type: Option<u32>,
    /// The webhook topic, and the field that gives an event's `Key`.
    pub topic: Option<(&'static str, &'static str)>,
}

const WRITABLE: Resource = Resource {
    name: "",
    fields: &[],
    paths: &[],
    unfilterable: &[],
    required: &[],
    methods: &["GET", "POST", "PUT", "DELETE"],
    scope: "",
    entity_type: None,
    topic: None,
};
const READ_ONLY: Resource = Resource { methods: &["GET"], ..WRITABLE };

#[rustfmt::skip]
pub(super) static RESOURCES: [Resource; 14] = [
    Resource {
        name: "Accounts",
        fields: &[
            ("ID", Guid), ("Code", Text), ("Name", Text), ("Status", Text), ("Email", Text), ("Phone", Text),
            ("AddressLine1", Text), ("Postcode", Text), ("City", Text), ("Country", Text), ("CountryName", Text),
            ("VATNumber", Text), ("Remarks", Text), ("Blocked", Boolean), ("IsSupplier", Boolean),
            ("IsCompetitor", Int32), ("CreditLineSales", Double), ("StartDate", DateTime),
            ("Division", Int32), ("Created", DateTime), ("Modified", DateTime),
        ],
        paths: &["crm/Accounts", "bulk/CRM/Accounts", "sync/CRM/Accounts"],
        unfilterable: &["CountryName", "Remarks"],
        required: &["Name"],
        scope: "crm",
        entity_type: Some(2),
        topic: Some(("Accounts", "ID")),
        ..WRITABLE
    },
    Resource {
        name: "GLAccounts",
        fields: &[
            ("ID", Guid), ("Code", Text), ("Description", Text), ("BalanceSide", Text), ("BalanceType", Text),
            ("Type", Int32), ("TypeDescription", Text), ("IsBlocked", Boolean),
            ("Division", Int32), ("Created", DateTime), ("Modified", DateTime),
        ],
        paths: &["financial/GLAccounts", "bulk/Financial/GLAccounts", "sync/Financial/GLAccounts"],
        unfilterable: &["TypeDescription"],
        required: &["Code", "Description"],
        scope: "financial",
        entity_type: Some(7),
        topic: Some(("GLAccounts", "ID")),
        ..WRITABLE
    },
    Resource {
        name: "TransactionLines",
        fields: &[
            ("ID", Guid), ("EntryID", Guid), ("EntryNumber", Int32), ("LineNumber", Int32), ("Date", DateTime),
            ("FinancialYear", Int32), ("FinancialPeriod", Int32), ("JournalCode", Text), ("Type", Int32),
            ("Status", Int32), ("GLAccount", Guid), ("GLAccountCode", Text), ("Account", Guid),
            ("AccountName", Text), ("Description", Text), ("AmountDC", Double), ("AmountFC", Double),
            ("Currency", Text), ("InvoiceNumber", Int32), ("YourRef", Text),
            ("Division", Int32), ("Created", DateTime), ("Modified", DateTime),
        ],
        paths: &[
            "financialtransaction/TransactionLines", "bulk/Financial/TransactionLines",
            "sync/Financial/TransactionLines",
        ],
        unfilterable: &["AccountName", "GLAccountCode"],
        scope: "financial",
        entity_type: Some(1),
        ..READ_ONLY
    },
    Resource {
        name: "Items",
        fields: &[
            ("ID", Guid), ("Code", Text), ("Description", Text), ("Barcode", Text), ("Unit", Text), ("Notes", Text),
            ("CostPriceStandard", Double), ("IsSalesItem", Boolean), ("IsStockItem", Boolean),
            ("IsWebshopItem", Int32), ("StartDate", DateTime), ("EndDate", DateTime),
            ("Division", Int32), ("Created", DateTime), ("Modified", DateTime),
        ],
        paths: &["logistics/Items", "bulk/Logistics/Items", "sync/Logistics/Items"],
        unfilterable: &["Notes"],
        required: &["Code", "Description"],
        scope: "logistics",
        entity_type: Some(9),
        topic: Some(("Items", "ID")),
        ..WRITABLE
    },
    Resource {
        name: "SalesOrders",
        fields: &[
            ("OrderID", Guid), ("OrderNumber", Int32), ("OrderedBy", Guid), ("OrderDate", DateTime),
            ("DeliveryDate", DateTime), ("Description", Text), ("YourRef", Text), ("Remarks", Text),
            ("Currency", Text), ("Status", Int32),
            ("Division", Int32), ("Created", DateTime), ("Modified", DateTime),
        ],
        paths: &["salesorder/SalesOrders", "bulk/SalesOrder/SalesOrders", "sync/SalesOrder/SalesOrderHeaders"],
        unfilterable: &["Remarks"],
        required: &["OrderedBy"],
        scope: "sales",
        entity_type: Some(32),
        topic: Some(("SalesOrders", "OrderID")),
        ..WRITABLE
    },
    Resource {
        name: "SalesOrderLines",
        fields: &[
            ("ID", Guid), ("OrderID", Guid), ("LineNumber", Int32), ("Item", Guid), ("Description", Text),
            ("Quantity", Double), ("NetPrice", Double), ("UnitPrice", Double), ("VATCode", Text),
            ("Division", Int32), ("Created", DateTime), ("Modified", DateTime),
        ],
        paths: &["salesorder/SalesOrderLines", "bulk/SalesOrder/SalesOrderLines", "sync/SalesOrder/SalesOrderLines"],
        required: &["Item", "OrderID"],
        scope: "sales",
        entity_type: Some(33),
        topic: Some(("SalesOrders", "OrderID")),
        ..WRITABLE
    },
    Resource {
        name: "Journals",
        fields: &[
            ("ID", Guid), ("Code", Text), ("Description", Text), ("Type", Int32), ("Currency", Text),
            ("Division", Int32), ("Created", DateTime), ("Modified", DateTime),
        ],
        paths: &["financial/Journals"],
        required: &["Code", "Description"],
        scope: "financial",
        ..WRITABLE
    },
    Resource {
        name: "StockCounts",
        fields: &[
            ("StockCountID", Guid), ("Description", Text), ("Status", Int32),
            ("Division", Int32), ("Created", DateTime), ("Modified", DateTime),
        ],
        paths: &["inventory/StockCounts"],
        scope: "logistics",
        ..WRITABLE
    },
    Resource {
        name: "DocumentAttachments",
        fields: &[("ID", Guid), ("Document", Guid), ("FileName", Text)],
        paths: &[
            "documents/DocumentAttachments", "bulk/Documents/DocumentAttachments",
            "sync/Documents/DocumentAttachments",
        ],
        scope: "documents",
        entity_type: Some(4),
        ..READ_ONLY
    },
    Resource {
        name: "BankAccounts",
        fields: &[("ID", Guid), ("Description", Text), ("Created", DateTime), ("Modified", DateTime)],
        paths: &["sync/Payroll/BankAccounts"],
        scope: "payroll",
        entity_type: Some(48),
        ..READ_ONLY
    },
    Resource {
        name: "MaterialIssues",
        fields: &[("StockTransactionId", Guid), ("Quantity", Double)],
        paths: &["manufacturing/MaterialIssues", "sync/Manufacturing/MaterialIssues"],
        scope: "manufacturing",
        entity_type: Some(53),
        ..READ_ONLY
    },
    Resource {
        name: "BillOfMaterialMaterials",
        fields: &[("ID", Guid), ("Quantity", Double), ("Division", Int32)],
        paths: &["manufacturing/BillOfMaterialMaterials", "sync/Manufacturing/BillOfMaterialMaterials"],
        scope: "manufacturing",
        entity_type: Some(54),
        ..READ_ONLY
    },
    Resource {
        name: "Deleted",
        fields: &[
            ("ID", Guid), ("EntityType", Int32), ("EntityKey", Guid), ("DeletedBy", Guid),
            ("DeletedDate", DateTime), ("Division", Int32),
        ],
        paths: &["sync/Deleted"],
        scope: "administration",
        ..READ_ONLY
    },
    Resource {
        name: "WebhookSubscriptions",
        fields: &[
            ("ID", Guid), ("Topic", Text), ("CallbackURL", Text), ("ClientID", Guid), ("UserID", Guid),
            ("IsInstant", Boolean), ("Description", Text), ("Creator", Guid), ("CreatorFullName", Text),
            ("Division", Int32), ("Created", DateTime),
        ],
        paths: &["webhooks/WebhookSubscriptions"],
        required: &["Topic", "CallbackURL"],
        methods: &["GET", "POST", "DELETE"],
        ..WRITABLE
    },
];

#[rustfmt::skip]
pub(super) static DIVISIONS: Resource = Resource {
    name: "Divisions",
    fields: &[
        ("Code", Int32), ("Hid", Int64), ("Description", Text), ("Country", Text), ("Currency", Text),
        ("Status", Int32), ("BlockingStatus", Int32), ("DivisionMoveDate", DateTime),
        ("DivisionHRLinkUnlinkDate", DateTime),
    ],
    paths: &["system/Divisions"],
    ..READ_ONLY
};

#[rustfmt::skip]
pub(super) static ME: Resource = Resource {
    name: "Me",
    fields: &[
        ("UserID", Guid), ("CurrentDivision", Int32), ("FullName", Text), ("UserName", Text), ("ServerTime", Text),
        ("ServerUtcOffset", Double),
    ],
    paths: &["current/Me"],
    ..READ_ONLY
};

pub(super) fn zone() -> TimeZone {
    TimeZone::get("Europe/Amsterdam").expect("the zones are bundled")
}

pub(super) fn resource(name: &str) -> &'static Resource {
    let found = RESOURCES.iter().find(|resource| resource.name == name);
    found.unwrap_or_else(|| panic!("the sandbox's Exact Online has no resource {name}"))
}

impl Resource {
    pub(super) fn key(&self) -> &'static str {
        self.fields[0].0
    }

    pub(super) fn kind(&self, field: &str) -> Option<Type> {
        self.fields.iter().find(|(name, _)| *name == field).map(|(_, kind)| *kind)
    }

    pub(super) fn has_feed(&self) -> bool {
        self.paths.iter().any(|path| path.starts_with("sync/"))
    }

    /// A sync feed is keyed by `Timestamp`, and its rows have an `ID` even where the resource has another key.
    /// Order lines have their timestamps only there.
    pub(super) fn entity(&self, family: Family) -> Entity {
        let mut fields = self.fields.to_vec();
        if family == Family::Sync {
            fields.insert(0, ("Timestamp", Int64));
            fields.extend(self.kind("ID").is_none().then_some(("ID", Guid)));
        } else if self.name == "SalesOrderLines" {
            fields.retain(|(name, _)| !["Created", "Modified"].contains(name));
        }
        let mut entity = Entity::new(self.name).key(fields[0].0, fields[0].1);
        entity.zone = zone();
        fields[1..].iter().fold(entity, |entity, (name, kind)| entity.field(name, *kind))
    }
}

#[derive(Clone, Copy)]
pub(super) struct Endpoint {
    pub path: &'static str,
    pub resource: &'static Resource,
}

impl Endpoint {
    pub(super) fn all() -> impl Iterator<Item = Self> {
        let resources = RESOURCES.iter().chain([&DIVISIONS]);
        resources.flat_map(|resource| resource.paths.iter().map(move |path| Self { path, resource }))
    }

    /// Exact's own pages spell services in either case, but entities in only one.
    pub(super) fn find(path: &str) -> Option<Self> {
        let (service, name) = path.rsplit_once('/')?;
        Self::all().find(|endpoint| endpoint.is_in(service) && endpoint.name() == name)
    }

    pub(super) fn is_in(self, service: &str) -> bool {
        self.path.rsplit_once('/').is_some_and(|(own, _)| own.eq_ignore_ascii_case(service))
    }

    pub(super) fn name(self) -> &'static str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    pub(super) fn type_name(self) -> &'static str {
        self.name().trim_end_matches('s')
    }

    pub(super) fn family(self) -> Family {
        match self.path.split('/').next() {
            Some("sync") => Family::Sync,
            Some("bulk") => Family::Bulk,
            _ => Family::Ordinary,
        }
    }

    pub(super) fn has_lines(self) -> bool {
        self.path == "salesorder/SalesOrders"
    }

    pub(super) fn allows(self, method: &str) -> bool {
        method == "GET" || (self.family() == Family::Ordinary && self.resource.methods.contains(&method))
    }
}
