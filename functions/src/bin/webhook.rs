use erpsync_functions::{Deployment, webhook_router};

#[tokio::main]
async fn main() -> Result<(), lambda_http::Error> {
    lambda_http::run(webhook_router(&Deployment::start()?)?).await
}
