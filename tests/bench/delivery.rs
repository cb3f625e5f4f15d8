//! An ERP with small tables: `bench-delivery ENTITY=ROWS...`.
//!
//! It prints its address, and serves until standard input ends.

use std::error::Error;
use std::{env, io};

use erpsync_sandbox::{Entity, Erp, Type};
use serde_json::json;

fn main() -> Result<(), Box<dyn Error>> {
    let erp = Erp::start()?;
    erp.odata(|options| options.page_cap = 5_000);
    for arg in env::args().skip(1) {
        let (name, rows) = arg.split_once('=').ok_or("usage: bench-delivery ENTITY=ROWS...")?;
        let entity = Entity::new(name).key("Code", Type::String).field("Name", Type::String);
        erp.table("nl", entity).fill(rows.parse()?, |row| json!({"Code": format!("IT-{row:06}"), "Name": "An item"}));
    }
    println!("{}", erp.url());
    io::copy(&mut io::stdin(), &mut io::sink())?;
    Ok(())
}
