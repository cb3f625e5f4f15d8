use erpsync_functions::{Deployment, Scheduler, deadline_of};
use lambda_runtime::{Error, LambdaEvent, service_fn};
use serde_json::Value;

#[tokio::main]
async fn main() -> Result<(), Error> {
    let scheduler = &Scheduler::new(&Deployment::start()?)?;
    lambda_runtime::run(service_fn(|event: LambdaEvent<Value>| {
        scheduler.handle(event.payload, deadline_of(&event.context))
    }))
    .await
}
