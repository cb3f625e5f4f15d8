//! The entity sets, with the commonly used part of their fields.

use super::field::Kind::{Boolean, Code, Date, Decimal, Enum, Guid, Integer, Stamp, Text};
use super::field::{Field, read_only, writable};
use super::{Failure, Outcome};

pub(super) const TIMESTAMP: &str = "lastModifiedDateTime";

pub(super) struct Set {
    pub name: &'static str,
    pub kind: &'static str,
    groups: &'static [&'static [Field]],
    /// The fields that no two records share.
    pub unique: &'static [&'static str],
    /// Where a blank `number` starts to count.
    pub series: Option<&'static str>,
    /// The owning set, and the field that holds the owner's id.
    pub parent: Option<(&'static str, &'static str)>,
    pub references: &'static [Reference],
}

/// Another record, named both by its id and by its code.
pub(super) struct Reference {
    pub id: &'static str,
    pub code: &'static str,
    pub set: &'static str,
}

impl Set {
    pub(super) fn named(name: &str) -> Outcome<&'static Self> {
        SETS.iter().find(|set| set.name == name).ok_or_else(|| Failure::no_endpoint(name))
    }

    pub(super) fn fields(&self) -> impl Iterator<Item = &'static Field> {
        [ID].into_iter().chain(self.groups.iter().copied()).flatten()
    }

    pub(super) fn field(&self, name: &str) -> Outcome<&'static Field> {
        self.fields().find(|field| field.name == name).ok_or_else(|| Failure::no_property(self.kind, name))
    }

    pub(super) fn children(&self) -> impl Iterator<Item = &'static Self> {
        SETS.iter().filter(|set| set.parent.is_some_and(|(parent, _)| parent == self.name))
    }

    pub(super) fn is_lines(&self) -> bool {
        self.name.ends_with("Lines")
    }

    pub(super) fn has_webhooks(&self) -> bool {
        self.parent.is_none()
    }
}

impl Reference {
    pub(super) fn target(&self) -> &'static Set {
        Set::named(self.set).expect("references name sets of the schema")
    }
}

pub(super) static COMPANIES: Set = Set {
    name: "companies",
    kind: "company",
    groups: &[&[
        read_only("systemVersion", Text(250)),
        read_only("name", Text(30)),
        read_only("displayName", Text(250)),
        read_only("businessProfileId", Text(250)),
    ]],
    ..PLAIN
};

pub(super) static SETS: [Set; 8] = [
    Set {
        name: "items",
        kind: "item",
        groups: &[ITEM, STAMPED],
        unique: &["number"],
        series: Some("7"),
        references: &[Reference { id: "itemCategoryId", code: "itemCategoryCode", set: "itemCategories" }],
        ..PLAIN
    },
    Set {
        name: "itemVariants",
        kind: "itemVariant",
        groups: &[VARIANT, STAMPED],
        unique: &["itemId", "code"],
        parent: Some(("items", "itemId")),
        references: &[Reference { id: "itemId", code: "itemNumber", set: "items" }],
        ..PLAIN
    },
    Set { name: "itemCategories", kind: "itemCategory", groups: &[CATEGORY, STAMPED], unique: &["code"], ..PLAIN },
    Set {
        name: "customers",
        kind: "customer",
        groups: &[CUSTOMER, CONTACT, STAMPED],
        unique: &["number"],
        series: Some("C"),
        ..PLAIN
    },
    Set {
        name: "salesOrders",
        kind: "salesOrder",
        groups: &[DOCUMENT, ORDER, CONTACT, STAMPED],
        series: Some("S-ORD"),
        ..HEADER
    },
    Set { name: "salesOrderLines", kind: "salesOrderLine", parent: Some(("salesOrders", "documentId")), ..LINES },
    Set {
        name: "salesInvoices",
        kind: "salesInvoice",
        groups: &[DOCUMENT, INVOICE, CONTACT, STAMPED],
        series: Some("PS-INV"),
        ..HEADER
    },
    Set { name: "salesInvoiceLines", kind: "salesInvoiceLine", parent: Some(("salesInvoices", "documentId")), ..LINES },
];

const PLAIN: Set = Set { name: "", kind: "", groups: &[], unique: &[], series: None, parent: None, references: &[] };
const HEADER: Set = Set {
    unique: &["number"],
    references: &[Reference { id: "customerId", code: "customerNumber", set: "customers" }],
    ..PLAIN
};
const LINES: Set = Set {
    groups: &[LINE],
    unique: &["documentId", "sequence"],
    references: &[Reference { id: "itemId", code: "lineObjectNumber", set: "items" }],
    ..PLAIN
};

const ID: &[Field] = &[read_only("id", Guid)];
const STAMPED: &[Field] = &[read_only(TIMESTAMP, Stamp)];
const ITEM: &[Field] = &[
    writable("number", Code(20)),
    writable("displayName", Text(100)),
    writable("displayName2", Text(50)),
    writable("type", Enum("itemType", &["Inventory", "Service", "Non-Inventory"])),
    writable("itemCategoryId", Guid),
    writable("itemCategoryCode", Code(20)),
    writable("blocked", Boolean),
    writable("gtin", Code(14)),
    writable("inventory", Decimal),
    writable("unitPrice", Decimal),
    writable("priceIncludesTax", Boolean),
    writable("unitCost", Decimal),
    writable("taxGroupCode", Code(20)),
    writable("baseUnitOfMeasureCode", Code(10)),
];
const VARIANT: &[Field] = &[
    writable("itemId", Guid),
    writable("itemNumber", Code(20)),
    writable("code", Code(10)),
    writable("description", Text(100)),
];
const CATEGORY: &[Field] = &[writable("code", Code(20)), writable("displayName", Text(100))];
const CUSTOMER: &[Field] = &[
    writable("number", Code(20)),
    writable("displayName", Text(100)),
    writable("type", Enum("contactType", &["Company", "Person"])),
    writable("addressLine1", Text(100)),
    writable("addressLine2", Text(50)),
    writable("city", Text(30)),
    writable("state", Text(30)),
    writable("country", Code(10)),
    writable("postalCode", Code(20)),
    writable("website", Text(80)),
    read_only("balanceDue", Decimal),
    writable("creditLimit", Decimal),
    writable("taxLiable", Boolean),
    writable("taxRegistrationNumber", Text(20)),
    writable("blocked", Enum("customerBlocked", &[" ", "Ship", "Invoice", "All"])),
];
const CONTACT: &[Field] = &[
    writable("phoneNumber", Text(30)),
    writable("email", Text(80)),
    writable("currencyId", Guid),
    writable("currencyCode", Code(10)),
];
const DOCUMENT: &[Field] = &[
    writable("number", Code(20)),
    writable("externalDocumentNumber", Code(35)),
    writable("postingDate", Date),
    writable("customerId", Guid),
    writable("customerNumber", Code(20)),
    read_only("customerName", Text(100)),
    writable("shipToName", Text(100)),
    writable("shipToContact", Text(100)),
    writable("shipToAddressLine1", Text(100)),
    writable("shipToAddressLine2", Text(50)),
    writable("shipToCity", Text(30)),
    writable("shipToCountry", Code(10)),
    writable("shipToState", Text(30)),
    writable("shipToPostCode", Code(20)),
    read_only("totalAmountExcludingTax", Decimal),
];
const ORDER: &[Field] = &[
    writable("orderDate", Date),
    writable("requestedDeliveryDate", Date),
    read_only("status", Enum("salesOrderEntityBufferStatus", &["Draft", "In Review", "Open"])),
];
const INVOICE: &[Field] = &[
    writable("invoiceDate", Date),
    writable("dueDate", Date),
    read_only("orderId", Guid),
    read_only("orderNumber", Code(20)),
    read_only("status", Enum("invoiceEntityAggregateStatus", &["Draft", "In Review", "Open", "Paid", "Canceled"])),
];
const LINE: &[Field] = &[
    writable("documentId", Guid),
    writable("sequence", Integer),
    writable("itemId", Guid),
    writable("lineType", Enum("invoiceLineAggLineType", &["Comment", "Account", "Item", "Resource", "Fixed Asset"])),
    writable("lineObjectNumber", Code(20)),
    writable("description", Text(100)),
    writable("unitOfMeasureCode", Code(10)),
    writable("quantity", Decimal),
    writable("unitPrice", Decimal),
    writable("discountAmount", Decimal),
    read_only("amountExcludingTax", Decimal),
    writable("itemVariantId", Guid),
];
