//! Makes versions of one changed row each, in the present folder's route `items`: `bench-versions ROWS VERSIONS SEED`.
//!
//! It prints one line of JSON.

#[path = "common/counted.rs"]
mod counted;

use std::path::Path;
use std::time::Duration;

use serde_json::json;

const USAGE: &str = "usage: bench-versions ROWS VERSIONS SEED";
const BETWEEN_LOOKS: Duration = Duration::from_millis(10);

type Result<T, E = Box<dyn std::error::Error>> = std::result::Result<T, E>;

#[tokio::main]
async fn main() -> Result<()> {
    let number = |at: usize| Result::<usize>::Ok(std::env::args().nth(at).ok_or(USAGE)?.parse()?);
    let (rows, versions) = (number(1)?, number(2)?);
    let mut random = fastrand::Rng::with_seed(number(3)? as u64);
    let counts = counted::counted(Path::new("."), async |engine| {
        for _ in 0..versions {
            let row = json!({"Code": format!("IT-{:07}", random.usize(..rows)), "Name": random.u64(..)});
            engine.push("items", None, &[row.to_string().into()], false).await?;
            counted::run(engine, 1, BETWEEN_LOOKS).await?;
        }
        Ok(())
    });
    println!("{}", json!(counts.await?));
    Ok(())
}
