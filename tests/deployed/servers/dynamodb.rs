//! Serves an empty DynamoDB on loopback: `dynamodb-server PORT`.

use std::error::Error;
use std::net::Ipv4Addr;

use tokio::net::TcpListener;

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let port: u16 = std::env::args().nth(1).ok_or("usage: dynamodb-server PORT")?.parse()?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
    dynoxide::server::serve_on(listener, dynoxide::Database::memory()?).await;
    Ok(())
}
