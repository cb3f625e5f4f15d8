//! Serves generated items until standard input closes: `bench-server ROWS PAGE_SIZE`.
//!
//! When it is ready, it prints one line of JSON with its address and the size of all rows.

mod items;

use std::error::Error;
use std::{env, io};

use erpsync_sandbox::{Erp, RestPaging};
use fastrand::Rng;
use serde_json::json;

fn main() -> Result<(), Box<dyn Error>> {
    let numbers = env::args().skip(1).map(|text| text.parse()).collect::<Result<Vec<usize>, _>>()?;
    let [rows, page_size] = numbers[..] else { return Err("usage: bench-server ROWS PAGE_SIZE".into()) };

    let erp = Erp::start()?;
    erp.odata(|options| options.page_cap = page_size);
    erp.rest(|options| (options.page_cap, options.paging) = (page_size, RestPaging::NextLink));
    let table = erp.table("nl", items::entity());
    let (mut random, mut bytes) = (Rng::with_seed(1), 0);
    for number in 0..rows {
        let item = items::item(number, &mut random);
        bytes += item.to_string().len();
        table.put_verbatim(item);
    }

    println!("{}", json!({"url": erp.url(), "bytes": bytes}));
    io::copy(&mut io::stdin(), &mut io::sink())?;
    Ok(())
}
