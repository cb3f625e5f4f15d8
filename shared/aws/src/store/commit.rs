//! Conditional writes that recognise their own earlier attempt.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use aws_sdk_dynamodb::config::interceptors::FinalizerInterceptorContextRef;
use aws_sdk_dynamodb::config::{ConfigBag, Intercept, RuntimeComponents};
use aws_sdk_dynamodb::error::BoxError;
use aws_sdk_dynamodb::operation::put_item::PutItemError;
use aws_sdk_dynamodb::operation::transact_write_items::TransactWriteItemsError;
use aws_sdk_dynamodb::types::ReturnValuesOnConditionCheckFailure::AllOld;
use aws_sdk_dynamodb::types::{CancellationReason, Delete, Put, TransactWriteItem};
use erpsync_core::store::{Expect, Revision, StoreError, Write, check_commit};

use super::DynamoStore;
use super::item::{self, Attributes, REVISION};

const BUSY_REASONS: [&str; 3] = ["ProvisionedThroughputExceeded", "ThrottlingError", "TransactionConflict"];

impl DynamoStore {
    pub(super) async fn write(&self, revision: Revision, writes: &[Write]) -> Result<(), StoreError> {
        check_commit(writes)?;
        let maybe_applied = MaybeApplied::default();
        // A transaction costs twice as much as a plain write.
        let outcome = match writes {
            [] => Ok(()),
            [write @ Write { value: Some(value), .. }] => self.put(revision, write, value, maybe_applied.clone()).await,
            [write] => self.delete(write, maybe_applied.clone()).await,
            _ => self.transact(revision, writes, maybe_applied.clone()).await,
        };
        match outcome {
            // `Busy` promises that nothing was applied, which is only known of the SDK's last attempt.
            Err(StoreError::Busy(why)) if maybe_applied.0.load(Ordering::Relaxed) => Err(StoreError::Unavailable(why)),
            outcome => outcome,
        }
    }

    async fn put(
        &self,
        revision: Revision,
        write: &Write,
        value: &[u8],
        maybe_applied: MaybeApplied,
    ) -> Result<(), StoreError> {
        let condition = Condition::of(write.expect);
        let request = self
            .client
            .put_item()
            .table_name(&self.table)
            .set_item(Some(item::encode(&write.key, revision, value)))
            .set_condition_expression(condition.expression)
            .set_expression_attribute_values(condition.values)
            .return_values_on_condition_check_failure(AllOld);
        let Err(error) = request.customize().interceptor(maybe_applied).send().await else { return Ok(()) };
        match error.as_service_error() {
            Some(PutItemError::ConditionalCheckFailedException(failed)) if carries(failed.item(), revision) => Ok(()),
            Some(PutItemError::ConditionalCheckFailedException(_)) => Err(StoreError::Unexpected { write: 0 }),
            _ => Err(self.classify(&error)),
        }
    }

    async fn delete(&self, write: &Write, maybe_applied: MaybeApplied) -> Result<(), StoreError> {
        let condition = Condition::of(write.expect);
        let request = self
            .client
            .delete_item()
            .table_name(&self.table)
            .set_key(Some(item::encode_key(&write.key)))
            .set_condition_expression(condition.expression)
            .set_expression_attribute_values(condition.values);
        let Err(error) = request.customize().interceptor(maybe_applied).send().await else { return Ok(()) };
        if error.as_service_error().is_some_and(|error| error.is_conditional_check_failed_exception()) {
            return Err(StoreError::Unexpected { write: 0 });
        }
        Err(self.classify(&error))
    }

    async fn transact(
        &self,
        revision: Revision,
        writes: &[Write],
        maybe_applied: MaybeApplied,
    ) -> Result<(), StoreError> {
        let can_fail = writes.iter().any(|write| write.expect != Expect::Anything);
        let actions = writes.iter().map(|write| {
            // Only a put whose condition fails shows its item, and any put may be the proof of an earlier attempt.
            let needs_witness = can_fail && write.value.is_some() && write.expect == Expect::Anything;
            let condition = if needs_witness { Condition::not_at(revision) } else { Condition::of(write.expect) };
            self.action(revision, write, condition)
        });
        let request = self.client.transact_write_items().set_transact_items(Some(actions.collect()));
        let Err(error) = request.customize().interceptor(maybe_applied).send().await else { return Ok(()) };
        match error.as_service_error() {
            Some(TransactWriteItemsError::TransactionCanceledException(canceled)) => {
                self.explain(revision, canceled.cancellation_reasons()).unwrap_or_else(|| Err(self.classify(&error)))
            }
            _ => Err(self.classify(&error)),
        }
    }

    fn action(&self, revision: Revision, write: &Write, condition: Condition) -> TransactWriteItem {
        let action = TransactWriteItem::builder();
        let Some(value) = &write.value else {
            let delete = Delete::builder()
                .table_name(&self.table)
                .set_key(Some(item::encode_key(&write.key)))
                .set_condition_expression(condition.expression)
                .set_expression_attribute_values(condition.values);
            return action.delete(delete.build().expect("table and key are set")).build();
        };
        let put = Put::builder()
            .table_name(&self.table)
            .set_item(Some(item::encode(&write.key, revision, value)))
            .set_condition_expression(condition.expression)
            .set_expression_attribute_values(condition.values)
            .return_values_on_condition_check_failure(AllOld);
        action.put(put.build().expect("table and item are set")).build()
    }

    /// Reads a cancelled transaction's reasons, of which there is one per write, in order.
    fn explain(&self, revision: Revision, reasons: &[CancellationReason]) -> Option<Result<(), StoreError>> {
        if reasons.iter().any(|reason| carries(reason.item(), revision)) {
            return Some(Ok(()));
        }
        // A busy item goes before a failed condition, because it may be the one that carries `revision`.
        if let Some(code) = reasons.iter().filter_map(CancellationReason::code).find(|code| BUSY_REASONS.contains(code))
        {
            return Some(Err(StoreError::Busy(self.about_table(code))));
        }
        let write = reasons.iter().position(|reason| reason.code() == Some("ConditionalCheckFailed"))?;
        Some(Err(StoreError::Unexpected { write }))
    }
}

fn carries(attributes: Option<&Attributes>, revision: Revision) -> bool {
    attributes.and_then(item::revision_of) == Some(revision)
}

struct Condition {
    expression: Option<String>,
    values: Option<Attributes>,
}

impl Condition {
    fn of(expect: Expect) -> Self {
        match expect {
            Expect::Anything => Self { expression: None, values: None },
            Expect::Absent => Self { expression: Some(format!("attribute_not_exists({REVISION})")), values: None },
            Expect::Revision(revision) => Self::comparing(format!("{REVISION} = :revision"), revision),
        }
    }

    fn not_at(revision: Revision) -> Self {
        Self::comparing(format!("attribute_not_exists({REVISION}) OR {REVISION} <> :revision"), revision)
    }

    fn comparing(expression: String, revision: Revision) -> Self {
        let values = [(":revision".to_owned(), item::encode_revision(revision))];
        Self { expression: Some(expression), values: Some(values.into()) }
    }
}

/// Notes whether any of the SDK's attempts at a call ended without a plain refusal, and so may have been applied.
#[derive(Clone, Debug, Default)]
struct MaybeApplied(Arc<AtomicBool>);

impl Intercept for MaybeApplied {
    fn name(&self) -> &'static str {
        "Doubt"
    }

    fn read_after_attempt(
        &self,
        context: &FinalizerInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let was_refused = context.response().is_some_and(|response| response.status().is_client_error());
        self.0.fetch_or(!was_refused, Ordering::Relaxed);
        Ok(())
    }
}
