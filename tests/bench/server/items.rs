//! A wholesaler's items: 20 fields, about 440 bytes.
//!
//! Rows are served in the order of `No`. A route with the key `Id` thus gets its keys in random order.

use erpsync_sandbox::{Entity, TimestampStyle, Type};
use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

const MATERIALS: &str = "Steel Brass Oak Nylon Copper Rubber Zinc Ceramic Acrylic Bamboo Chrome Cast-iron Walnut PVC";
const THINGS: &str = "hinge bracket valve washer drawer bolt gasket coupling shelf castor handle clamp flange nozzle \
    bearing spring bushing rail Türgriff écrou anchor pulley socket grille dowel latch spindle filter elbow rivet";
const COLOURS: &str = "black white grey red blue green matt gloss raw sand";
const CATEGORIES: &str = "FASTENERS PLUMBING FURNITURE TOOLS GARDEN ELECTRIC SAFETY PAINT DOORS SPARES KITCHEN";
const REMARK_WORDS: &str = "only sold per box pallet check with supplier before ordering replaces old model fragile \
    keep dry seasonal price on request certificate needed for export discontinued after stock runs out returns not \
    accepted minimum quantity applies see drawing revision customer specific packaging delivery in two parts größer \
    als üblich livré sans vis inspect batch at receipt label by hand long lead time during summer";

pub(crate) fn entity() -> Entity {
    let fields = [
        (Type::Guid, "Id"),
        (Type::String, "Name Category Status Unit Barcode VendorNo Origin Bin Remark"),
        (Type::Decimal, "Price Cost Weight"),
        (Type::Int32, "VatRate Stock LeadDays"),
        (Type::Boolean, "Blocked"),
        (Type::Date, "CreatedOn"),
    ];
    let fields = fields.into_iter().flat_map(|(kind, names)| names.split(' ').map(move |name| (name, kind)));
    let keyed = Entity::new("Items").key("No", Type::String);
    fields.fold(keyed, |entity, (name, kind)| entity.field(name, kind)).timestamp("ModifiedAt", TimestampStyle::Zoned)
}

pub(crate) fn item(number: usize, random: &mut Rng) -> Value {
    let created = Timestamp::constant(1_420_070_400, 0) + SignedDuration::from_hours(random.i64(0..60_000));
    let modified = created + SignedDuration::from_millis(random.i64(0..90_000_000_000));
    json!({
        "No": format!("IT-{number:07}"),
        "Id": guid(random),
        "Name": name(random),
        "Category": pick(CATEGORIES, random),
        "Status": pick("Released Released Released Draft Obsolete", random),
        "Unit": pick("PCS PCS PCS BOX KG M SET", random),
        "Price": decimal(2, random),
        "Cost": decimal(4, random),
        "VatRate": random.choice([21, 21, 9, 0]),
        "Stock": random.i32(-20..5_000),
        "Weight": decimal(3, random),
        "Barcode": format!("87{:011}", random.u64(..100_000_000_000)),
        "VendorNo": format!("V{:05}", random.u32(..4_000)),
        "Origin": pick("NL DE CN PL IT FR US TR CZ IN", random),
        "Bin": format!("{}-{:02}-{}", random.uppercase(), random.u8(..60), random.u8(1..9)),
        "Blocked": random.u8(..25) == 0,
        "LeadDays": random.u8(1..90),
        "Remark": random.bool().then(|| remark(random)),
        "CreatedOn": created.strftime("%Y-%m-%d").to_string(),
        "ModifiedAt": format!("{modified:.3}"),
    })
}

fn pick(words: &'static str, random: &mut Rng) -> &'static str {
    random.choice(words.split(' ').collect::<Vec<_>>()).expect("the list has words")
}

pub(crate) fn guid(random: &mut Rng) -> String {
    let hex = format!("{:032x}", random.u128(..));
    format!("{}-{}-4{}-a{}-{}", &hex[..8], &hex[8..12], &hex[13..16], &hex[17..20], &hex[20..])
}

fn name(random: &mut Rng) -> String {
    let size = match random.u8(..8) {
        0 => format!("{}/8\"", random.u8(1..8)),
        1..4 => format!("{}x{}", random.u16(4..400), random.u16(4..400)),
        _ => format!("{} mm", random.u16(2..1_200)),
    };
    format!("{} {} {size}, {}", pick(MATERIALS, random), pick(THINGS, random), pick(COLOURS, random))
}

fn remark(random: &mut Rng) -> String {
    let line =
        |random: &mut Rng| (0..random.u8(3..13)).map(|_| pick(REMARK_WORDS, random)).collect::<Vec<_>>().join(" ");
    (0..if random.u8(..4) == 0 { 2 } else { 1 }).map(|_| line(random)).collect::<Vec<_>>().join("\r\n")
}

fn decimal(places: u32, random: &mut Rng) -> Value {
    let bound = 10u32.pow(random.u32(1..5));
    let (whole, fraction) = (random.u32(..bound), random.u32(..10u32.pow(places)));
    format!("{whole}.{fraction:0width$}", width = places as usize).parse().expect("it is a JSON number")
}
