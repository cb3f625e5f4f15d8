pub(crate) mod aws;
mod dynamodb;
mod lambda;
mod s3;
pub(crate) mod sqs;
pub(crate) mod stack;
pub(crate) mod template;

/// Serves on a free loopback port until the test ends, and gives the address.
async fn serve(router: axum::Router) -> std::net::SocketAddr {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(axum::serve(listener, router).into_future());
    address
}
