use erpsync_functions::{Deployment, api_router};

#[tokio::main]
async fn main() -> Result<(), lambda_http::Error> {
    lambda_http::run(api_router(&Deployment::start()?)?).await
}
