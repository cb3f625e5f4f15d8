//! The standard entity sets and their types.
//!
//! A field is written `Name:type` or `Name:type=default`, after a `!` if it is read-only. The type is a
//! length for text, `int`, `double`, `date`, `time`, or the name of an enum or of a child row.

use serde_json::Value;

/// The members of an enum, as `name=stored letter`.
pub(super) const ENUMS: &[(&str, &str)] = &[
    ("BoYesNoEnum", "tNO=N tYES=Y"),
    ("BoCardTypes", "cCustomer=C cSupplier=S cLid=L"),
    ("BoAddressType", "bo_ShipTo=S bo_BillTo=B"),
    ("BoPaymentsObjectType", "bopot_IncomingPayments=24 bopot_OutgoingPayments=46"),
    ("BoStatus", "bost_Open=O bost_Close=C"),
    ("ItemTypeEnum", "itItems=I itLabor=L itTravel=T itFixedAssets=F"),
    (
        "BoObjectTypes",
        "oInvoices=13 oCreditNotes=14 oDeliveryNotes=15 oReturns=16 oOrders=17 oPurchaseInvoices=18 \
         oPurchaseDeliveryNotes=20 oPurchaseOrders=22 oQuotations=23 oInventoryGenEntry=59 oInventoryGenExit=60",
    ),
];

/// The first field identifies a row.
const CHILD_ROWS: &[(&str, &str)] = &[
    ("ItemPrice", "PriceList:int Price:double Currency:3"),
    (
        "ItemWarehouseInfo",
        "WarehouseCode:8 !InStock:double=0 !Committed:double=0 !Ordered:double=0 MinimalStock:double",
    ),
    (
        "BPAddress",
        "RowNum:int BPCode:15 AddressName:50 AddressType:BoAddressType=bo_ShipTo Street:100 Block:100 ZipCode:20 \
         City:100 State:3 Country:3",
    ),
    ("ContactEmployee", "InternalCode:int Name:50 FirstName:50 LastName:50 E_Mail:100 Phone1:20"),
    (
        "DocumentLine",
        "LineNum:int ItemCode:50 ItemDescription:200 Quantity:double=1 Price:double UnitPrice:double Currency:3 \
         DiscountPercent:double LineTotal:double WarehouseCode:8 TaxCode:8 VatGroup:8 FreeText:100 BaseType:int \
         BaseEntry:int BaseLine:int",
    ),
    ("StockTransferLine", "LineNum:int ItemCode:50 Quantity:double=1 WarehouseCode:8 FromWarehouseCode:8"),
    ("Event", "BusinessObject:100 TransactionType:20"),
];

const ITEM: &str = "ItemCode:50 ItemName:200 ForeignName:200 ItemsGroupCode:int=100 BarCode:254 User_Text:64000 \
    ItemType:ItemTypeEnum=itItems SalesItem:BoYesNoEnum=tYES InventoryItem:BoYesNoEnum=tYES \
    PurchaseItem:BoYesNoEnum=tYES Valid:BoYesNoEnum=tYES Frozen:BoYesNoEnum=tNO SalesUnit:100 SalesUnitWeight:double \
    DefaultWarehouse:8 !QuantityOnStock:double=0 !QuantityOrderedByCustomers:double=0 !CreateDate:date \
    !CreateTime:time !UpdateDate:date !UpdateTime:time !DataVersion:int ItemPrices:ItemPrice \
    ItemWarehouseInfoCollection:ItemWarehouseInfo";
const PARTNER: &str = "CardCode:15 CardName:100 CardType:BoCardTypes=cCustomer GroupCode:int=100 EmailAddress:100 \
    Phone1:20 FederalTaxID:32 Currency:3 PriceListNum:int City:100 Country:3 Valid:BoYesNoEnum=tYES \
    Frozen:BoYesNoEnum=tNO !CurrentAccountBalance:double=0 !CreateDate:date !CreateTime:time !UpdateDate:date \
    !UpdateTime:time !DataVersion:int BPAddresses:BPAddress ContactEmployees:ContactEmployee";
const DOCUMENT: &str = "!DocEntry:int !DocNum:int DocObjectCode:BoObjectTypes DocDate:date DocDueDate:date \
    TaxDate:date CardCode:15 CardName:100 NumAtCard:100 Comments:254 Address:254 Address2:254 DocCurrency:3 \
    DocTotal:double DiscountPercent:double Series:int SalesPersonCode:int !DocumentStatus:BoStatus=bost_Open \
    !Cancelled:BoYesNoEnum=tNO !CreationDate:date !DocTime:time !UpdateDate:date !UpdateTime:time !DataVersion:int \
    DocumentLines:DocumentLine";
const TRANSFER: &str = "!DocEntry:int !DocNum:int DocDate:date FromWarehouse:8 ToWarehouse:8 Comments:254 \
    DocObjectCode:20=67 !CreationDate:date !UpdateDate:date StockTransferLines:StockTransferLine";
const PAYMENT: &str = "!DocEntry:int !DocNum:int DocObjectCode:BoPaymentsObjectType DocDate:date CardCode:15 \
    CounterReference:20 TransferSum:double";
const SERVICE_CALL: &str = "!ServiceCallID:int Subject:254 CustomerCode:15 ItemCode:50 Status:int=-3 \
    !CreationDate:date !CreationTime:time !UpdateDate:date !UpdatedTime:time";
const SUBSCRIPTION: &str = "WebhookID:100 WebhookURL:1000 AuthenticationType:20=HMAC AuthenticationCred:4000 \
    Handshake:BoYesNoEnum=tYES VerifyCertificate:BoYesNoEnum=tYES !State:20=Active EventCollection:Event";

pub(super) const SUBSCRIPTIONS: &str = "EventSubscriptions";

/// Set, type, object type, the key's database columns, and fields with the key first.
const SETS: &[(&str, &str, &str, &str, &str)] = &[
    ("Items", "Item", "4", "ItemCode", ITEM),
    ("BusinessPartners", "BusinessPartner", "2", "CardCode", PARTNER),
    ("Invoices", "Document", "13", "DocEntry", DOCUMENT),
    ("CreditNotes", "Document", "14", "DocEntry", DOCUMENT),
    ("DeliveryNotes", "Document", "15", "DocEntry", DOCUMENT),
    ("Returns", "Document", "16", "DocEntry", DOCUMENT),
    ("Orders", "Document", "17", "DocEntry", DOCUMENT),
    ("PurchaseInvoices", "Document", "18", "DocEntry", DOCUMENT),
    ("PurchaseDeliveryNotes", "Document", "20", "DocEntry", DOCUMENT),
    ("PurchaseOrders", "Document", "22", "DocEntry", DOCUMENT),
    ("Quotations", "Document", "23", "DocEntry", DOCUMENT),
    ("InventoryGenEntries", "Document", "59", "DocEntry", DOCUMENT),
    ("InventoryGenExits", "Document", "60", "DocEntry", DOCUMENT),
    ("Drafts", "Document", "112", "DocEntry", DOCUMENT),
    ("StockTransfers", "StockTransfer", "67", "DocEntry", TRANSFER),
    ("StockTransferDrafts", "StockTransfer", "179", "DocEntry", TRANSFER),
    ("IncomingPayments", "Payment", "24", "DocEntry", PAYMENT),
    ("VendorPayments", "Payment", "46", "DocEntry", PAYMENT),
    ("PaymentDrafts", "Payment", "140", "DocEntry", PAYMENT),
    ("Warehouses", "Warehouse", "64", "WhsCode", "WarehouseCode:8 WarehouseName:100 Inactive:BoYesNoEnum=tNO"),
    ("ItemGroups", "ItemGroups", "52", "ItmsGrpCod", "!Number:int GroupName:100"),
    ("PriceLists", "PriceList", "6", "ListNum", "!PriceListNo:int PriceListName:32 Active:BoYesNoEnum=tYES"),
    (
        "SpecialPrices",
        "SpecialPrice",
        "7",
        "ItemCode\tCardCode",
        "ItemCode:50 CardCode:15 Price:double Currency:3 DiscountPercent:double PriceListNum:int",
    ),
    ("ServiceCalls", "ServiceCall", "191", "callID", SERVICE_CALL),
    (SUBSCRIPTIONS, "EventSubscription", "", "WebhookID", SUBSCRIPTION),
];

#[derive(Clone, Debug)]
pub(super) enum Kind {
    Text(usize),
    Int,
    Double,
    Date,
    Time,
    /// Its name and members.
    Enum(&'static str, &'static str),
    Rows(&'static str, Vec<Field>),
}

#[derive(Clone, Debug)]
pub(super) struct Field {
    pub name: String,
    pub kind: Kind,
    pub read_only: bool,
    pub default: Value,
}

#[derive(Clone, Debug)]
pub(super) struct SetSchema {
    pub set: String,
    pub type_name: String,
    /// Empty for a set that is not a business object, and so causes no events.
    pub object_type: &'static str,
    pub key_columns: &'static str,
    pub fields: Vec<Field>,
}

impl SetSchema {
    pub(super) fn standard() -> impl Iterator<Item = Self> {
        SETS.iter().map(|&(set, type_name, object_type, key_columns, written)| Self {
            set: set.into(),
            type_name: type_name.into(),
            object_type,
            key_columns,
            fields: fields(written),
        })
    }

    pub(super) fn user_table(set: &str, is_numbered: bool) -> Self {
        let fields = fields(if is_numbered { "!Code:int Name:100" } else { "Code:50 Name:100" });
        Self { set: set.into(), type_name: set.into(), object_type: "", key_columns: "Code", fields }
    }

    pub(super) fn key(&self) -> &[Field] {
        &self.fields[..self.key_columns.split('\t').count()]
    }

    pub(super) fn field(&self, name: &str) -> Result<&Field, String> {
        let field = self.fields.iter().find(|field| field.name == name);
        field.ok_or_else(|| format!("Property '{name}' of '{}' is invalid", self.type_name))
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.fields.iter().any(|field| field.name == name)
    }

    pub(super) fn is_document(&self) -> bool {
        self.fields[0].name == "DocEntry"
    }
}

pub(super) fn members(written: &str) -> impl Iterator<Item = (&str, &str)> {
    written.split_whitespace().filter_map(|member| member.split_once('='))
}

/// The member that has this name or stored letter.
pub(super) fn member<'a>(written: &'a str, text: &str) -> Option<&'a str> {
    members(written).find(|(name, stored)| *name == text || *stored == text).map(|(name, _)| name)
}

pub(super) fn fields(written: &str) -> Vec<Field> {
    let field = |written: &str| {
        let (name, kind) = written.split_once(':').expect("a field is written Name:type");
        let (kind, default) = kind.split_once('=').map_or((kind, None), |(kind, default)| (kind, Some(default)));
        let kind = kind_named(kind);
        let default = match (&kind, default) {
            (Kind::Rows(..), _) => Value::Array(Vec::new()),
            (Kind::Int | Kind::Double, Some(number)) => number.parse().expect("the default is a number"),
            (_, text) => text.into(),
        };
        Field { name: name.trim_start_matches('!').into(), kind, read_only: name.starts_with('!'), default }
    };
    written.split_whitespace().map(field).collect()
}

fn kind_named(name: &str) -> Kind {
    let among = |types: &[(&'static str, &'static str)]| types.iter().copied().find(|(known, _)| *known == name);
    match (name, among(ENUMS), among(CHILD_ROWS)) {
        ("int", ..) => Kind::Int,
        ("double", ..) => Kind::Double,
        ("date", ..) => Kind::Date,
        ("time", ..) => Kind::Time,
        (_, Some((name, members)), _) => Kind::Enum(name, members),
        (_, _, Some((name, written))) => Kind::Rows(name, fields(written)),
        _ => Kind::Text(name.parse().expect("the type is a length, int, double, date or time")),
    }
}
