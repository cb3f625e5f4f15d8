//! The simulated systems of `demo --serve`, and what the firm's people do in them.

use std::io;

use erpsync_sandbox::exact_online::ExactOnline;
use erpsync_sandbox::{Collection, Entity, Erp, Fault, Queue, QueueStyle, Script, Shop, Table, TimestampStyle, Type};
use serde_json::{Value, json};

const BRANCHES: usize = 60;
const STOCKED_ITEMS: usize = 4;
const CUSTOMERS: usize = 24;
const CATEGORIES: [(&str, &str); 3] = [("DESK", "Desks"), ("SEAT", "Seating"), ("STORE", "Storage")];
const KINDS: [(&str, &str); 6] =
    [("desk", "DESK"), ("table", "DESK"), ("chair", "SEAT"), ("stool", "SEAT"), ("shelf", "STORE"), ("chest", "STORE")];
const WOODS: [&str; 6] = ["Alder", "Birch", "Cedar", "Maple", "Oak", "Walnut"];
const TRADES: [&str; 4] = ["Trading", "Office", "Studio", "Supplies"];

/// Its events get lost.
pub(super) const SILENT_BRANCH: usize = 0;

pub(super) struct Firm {
    pub erp: Erp,
    pub shop: Shop,
    pub exact: ExactOnline,
    items: Table,
    customers: Table,
    stocks: Vec<Table>,
    receipts: Queue,
    products: Collection,
}

impl Firm {
    pub(super) fn start() -> io::Result<Self> {
        let erp = Erp::start()?;
        let shop = Shop::start()?;
        let exact = ExactOnline::start()?;
        exact.division(700_001).seed(4, 5);
        let named = |name| Entity::new(name).key("Code", Type::String).field("Name", Type::String);
        let timestamped = |entity: Entity| entity.timestamp("ModifiedAt", TimestampStyle::Zoned);

        let categories = erp.table("nl", named("Categories"));
        CATEGORIES.iter().for_each(|(code, name)| categories.put(json!({"Code": code, "Name": name})));
        let items =
            erp.table("nl", timestamped(named("Items").field("Price", Type::Decimal).field("Category", Type::String)));
        items.fill(KINDS.len() * WOODS.len(), |at| {
            let (wood, (kind, category)) = (WOODS[at / KINDS.len()], KINDS[at % KINDS.len()]);
            json!({"Code": item(at), "Name": format!("{wood} {kind}"), "Price": 40 + at * 7, "Category": category})
        });
        let customers = erp.table("nl", named("Customers").field("Email", Type::String));
        customers.fill(CUSTOMERS, |at| {
            json!({"Code": format!("C-{}", 100 + at), "Name": customer(at), "Email": format!("c{at}@example.com")})
        });
        let stock = |at| {
            let entity = Entity::new("Stock").key("Item", Type::String).field("Quantity", Type::Int32);
            let table = erp.table(&branch(at), timestamped(entity));
            table.fill(STOCKED_ITEMS, |at| json!({"Item": item(at), "Quantity": 100}));
            table
        };
        let stocks = (0..BRANCHES).map(stock).collect();
        let receipts = erp.queue("nl", "receipts", QueueStyle::Head);

        ["categories", "customers", "receipts"].into_iter().for_each(|name| drop(shop.with_client_ids(name)));
        let products = shop.with_client_ids("products");
        Ok(Self { erp, shop, exact, items, customers, stocks, receipts, products })
    }

    /// Adds items without a name, and items that the shop refuses until the script is cleared.
    pub(super) fn add_problem_items(&self) -> Script {
        for (code, name) in [("L-1", Some("Linen sofa")), ("L-2", Some("Linen pouf")), ("N-1", None), ("N-2", None)] {
            self.items.put(json!({"Code": code, "Name": name, "Price": 250, "Category": "SEAT"}));
        }
        let body = json!({"error": "Somebody is editing this product. Try again later."}).to_string();
        let locked = Fault::reply(409, &[("content-type", "application/json")], &body);
        self.shop.when(|request| request.path.contains("/products/L-")).then(locked)
    }

    /// Adds an item that the shop refuses, and one whose category the ERP lacks.
    pub(super) fn add_faulty_items(&self) {
        self.products.refuse("A price must be above zero", |product| product["price"].as_f64() == Some(0.0));
        self.items.put(json!({"Code": "S-1", "Name": "Fabric sample", "Price": 0, "Category": "SEAT"}));
        self.items.put(json!({"Code": "G-1", "Name": "Garden bench", "Price": 180, "Category": "GARDEN"}));
    }

    pub(super) fn lose_customers(&self) {
        (0..CUSTOMERS).step_by(2).for_each(|at| self.customers.delete(format!("C-{}", 100 + at)));
    }

    /// Returns the event that announces it.
    pub(super) fn change_a_price(&self) -> Value {
        let key = item(fastrand::usize(..KINDS.len() * WOODS.len()));
        self.items.edit(key.as_str(), json!({"Price": fastrand::u32(40..400)}));
        json!({"entity": "Items", "key": key})
    }

    /// Returns the event that announces it.
    pub(super) fn count_stock(&self, at: usize) -> Value {
        let key = item(fastrand::usize(..STOCKED_ITEMS));
        self.stocks[at].edit(key.as_str(), json!({"Quantity": fastrand::u32(..100)}));
        json!({"entity": "Stock", "key": key, "partition": branch(at)})
    }

    pub(super) fn sell(&self, receipt: u64) {
        let (number, customer) = (format!("R-{}", 1000 + receipt), customer(fastrand::usize(..CUSTOMERS)));
        self.receipts.push(json!({"id": number, "customer": customer, "total": fastrand::u32(40..900)}));
    }

    /// The request logs would otherwise grow for as long as the demo runs.
    pub(super) fn forget_requests(&self) {
        drop([self.erp.take_log(), self.shop.take_log(), self.exact.take_log()]);
    }
}

pub(super) fn announcing_branch() -> usize {
    fastrand::usize(SILENT_BRANCH + 1..BRANCHES)
}

pub(super) fn branch(at: usize) -> String {
    format!("branch-{:02}", at + 1)
}

fn item(at: usize) -> String {
    format!("A-{}", 100 + at)
}

fn customer(at: usize) -> String {
    format!("{} {}", WOODS[at % WOODS.len()], TRADES[at / WOODS.len()])
}
