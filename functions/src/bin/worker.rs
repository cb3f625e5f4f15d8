use erpsync_functions::{Deployment, SqsBatch, Worker, deadline_of};
use lambda_runtime::{Error, LambdaEvent, service_fn};

#[tokio::main]
async fn main() -> Result<(), Error> {
    let worker = &Worker::new(&Deployment::start()?)?;
    lambda_runtime::run(service_fn(|event: LambdaEvent<SqsBatch>| async move {
        Ok::<_, Error>(worker.handle(event.payload, deadline_of(&event.context)).await)
    }))
    .await
}
