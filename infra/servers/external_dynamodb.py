"""A LocalStack provider that forwards DynamoDB, since LocalStack's own downloads a Java server."""

import os

from localstack.aws.api.dynamodb import DynamodbApi
from localstack.aws.forwarder import HttpFallbackDispatcher
from localstack.services.plugins import Service, aws_provider


def forwarding_service() -> Service:
    url = os.environ["EXTERNAL_DYNAMODB_URL"]
    return Service.for_provider(
        DynamodbApi(), dispatch_table_factory=lambda api: HttpFallbackDispatcher(api, lambda *_: url)
    )


provider = aws_provider(api="dynamodb", name="external")(forwarding_service)
