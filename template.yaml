AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: erpsync keeps ERP systems and other systems in step. See docs/aws.md.

Parameters:
  Architecture:
    Type: String
    Default: x86_64
    AllowedValues: [x86_64, arm64]
    Description: Set it in samconfig.toml, which both sam build and sam deploy read.
  WorkerConcurrency:
    Type: Number
    Default: 5
    MinValue: 2
    MaxValue: 1000
    Description: The most workers at once. On an account whose quota is 10, the default leaves room for webhooks.
  WorkerMemory:
    Type: Number
    Default: 1024
    MinValue: 512
    MaxValue: 10240
    Description: In MB, for each worker. Some new accounts allow no more than 512.
  LogRetentionDays:
    Type: Number
    Default: 30
    AllowedValues: [1, 3, 7, 14, 30, 60, 90, 180, 365, 731, 1827, 3653]
    Description: How long logs are kept.
  AlarmEmail:
    Type: String
    Default: ""
    Description: Optional. Gets the alarms, once it has confirmed the subscription.
  DrainedQueueArns:
    Type: String
    Default: ""
    AllowedPattern: "(arn:[a-z-]+:sqs:[a-z0-9-]+:[0-9]{12}:[A-Za-z0-9_.*-]+(,(?=.)|$))*"
    ConstraintDescription: must be ARNs of SQS queues, joined by commas without spaces
    Description: Optional. The SQS queues that routes may drain, joined by commas. A queue's name may hold *.
  SubnetIds:
    Type: String
    Default: ""
    Description: Optional. Private subnets, joined by commas. They need a NAT gateway, or the functions reach no other service.
  SecurityGroupIds:
    Type: String
    Default: ""
    Description: Needed with SubnetIds. Security groups, joined by commas.

Rules:
  SubnetsNeedSecurityGroups:
    RuleCondition: !Not [!Equals [!Ref SubnetIds, ""]]
    Assertions:
      - Assert: !Not [!Equals [!Ref SecurityGroupIds, ""]]
        AssertDescription: Give SecurityGroupIds with SubnetIds.

Conditions:
  HasDefaultConcurrency: !Equals [!Ref WorkerConcurrency, "5"]
  HasAlarmEmail: !Not [!Equals [!Ref AlarmEmail, ""]]
  HasDrainedQueues: !Not [!Equals [!Ref DrainedQueueArns, ""]]
  HasSubnets: !And [!Not [!Equals [!Ref SubnetIds, ""]], !Not [!Equals [!Ref SecurityGroupIds, ""]]]

Globals:
  Function:
    Runtime: provided.al2023
    Handler: bootstrap
    Architectures: [!Ref Architecture]
    Environment:
      Variables:
        ERPSYNC_STACK: !Ref AWS::StackName
        ERPSYNC_TABLE: !Ref Table
        ERPSYNC_BUCKET: !Ref Bucket
        ERPSYNC_QUEUE_URL: !Ref Queue
        ERPSYNC_DEAD_LETTER_QUEUE_URL: !Ref DeadLetters
        ERPSYNC_EVENT_BUS: !Ref Bus
        ERPSYNC_SECRETS_PATH: !Sub /erpsync/${AWS::StackName}/

Resources:
  Table:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions:
        - {AttributeName: pk, AttributeType: S}
        - {AttributeName: sk, AttributeType: S}
      KeySchema:
        - {AttributeName: pk, KeyType: HASH}
        - {AttributeName: sk, KeyType: RANGE}
      PointInTimeRecoverySpecification: {PointInTimeRecoveryEnabled: true}

  Bucket:
    Type: AWS::S3::Bucket
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BucketEncryption:
        ServerSideEncryptionConfiguration:
          - ServerSideEncryptionByDefault: {SSEAlgorithm: AES256}
      PublicAccessBlockConfiguration:
        BlockPublicAcls: true
        BlockPublicPolicy: true
        IgnorePublicAcls: true
        RestrictPublicBuckets: true
      # A restored table names files that clean-up has removed since. They stay for as long as the table can go back.
      VersioningConfiguration: {Status: Enabled}
      LifecycleConfiguration:
        Rules:
          - Id: forget-removed-files
            Status: Enabled
            NoncurrentVersionExpiration: {NoncurrentDays: 35}
            ExpiredObjectDeleteMarker: true

  Queue:
    Type: AWS::SQS::Queue
    Properties:
      SqsManagedSseEnabled: true
      # Just above the worker's timeout, the least that Lambda allows. The tick revives a dead worker's job sooner.
      VisibilityTimeout: 390
      RedrivePolicy:
        deadLetterTargetArn: !GetAtt DeadLetters.Arn
        # A throttled delivery counts too.
        maxReceiveCount: 8

  DeadLetters:
    Type: AWS::SQS::Queue
    Properties:
      SqsManagedSseEnabled: true
      MessageRetentionPeriod: 1209600

  Bus:
    Type: AWS::Events::EventBus
    Properties:
      Name: !Sub ${AWS::StackName}-outcomes

  Scheduler:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: {Binary: scheduler}
    Properties:
      Description: Starts due schedules and overdue jobs. Invoke it for a one-off run or a token.
      CodeUri: functions
      Role: !GetAtt SchedulerRole.Arn
      LoggingConfig: {LogGroup: !Ref SchedulerLogs}
      MemorySize: 256
      Timeout: 50
      Events:
        Tick:
          Type: Schedule
          Properties:
            Schedule: rate(1 minute)
            Input: '{"tick":true}'

  SchedulerLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /erpsync/${AWS::StackName}/scheduler
      RetentionInDays: !Ref LogRetentionDays

  SchedulerRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: lambda.amazonaws.com}
            Action: sts:AssumeRole
      Policies:
        - PolicyName: scheduler
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              # IAM authorises a transaction by its parts, as PutItem and DeleteItem.
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:Query, dynamodb:PutItem, dynamodb:DeleteItem]
                Resource: !GetAtt Table.Arn
              - Effect: Allow
                Action: sqs:SendMessage
                Resource: !GetAtt Queue.Arn
              - Effect: Allow
                Action: events:PutEvents
                Resource: !GetAtt Bus.Arn
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt SchedulerLogs.Arn

  Webhook:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: {Binary: webhook}
    Properties:
      Description: Verifies webhooks and stores their events.
      CodeUri: functions
      Role: !GetAtt WebhookRole.Arn
      LoggingConfig: {LogGroup: !Ref WebhookLogs}
      MemorySize: 256
      Timeout: 20
      FunctionUrlConfig:
        # Keep this literal: SAM adds the URL's two permissions only then.
        AuthType: NONE

  WebhookLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /erpsync/${AWS::StackName}/webhook
      RetentionInDays: !Ref LogRetentionDays

  WebhookRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: lambda.amazonaws.com}
            Action: sts:AssumeRole
      Policies:
        - PolicyName: webhook
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              # Strangers reach this function, so it can read no token and write no configuration.
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:Query]
                Resource: !GetAtt Table.Arn
                Condition:
                  ForAllValues:StringLike:
                    dynamodb:LeadingKeys: [config]
              - Effect: Allow
                Action: dynamodb:GetItem
                Resource: !GetAtt Table.Arn
                Condition:
                  ForAllValues:StringLike:
                    dynamodb:LeadingKeys: ["events#*", consents, "upkeep#*"]
              # One statement, since IAM may test all keys of a transaction against the same list.
              - Effect: Allow
                Action: [dynamodb:PutItem, dynamodb:DeleteItem]
                Resource: !GetAtt Table.Arn
                Condition:
                  ForAllValues:StringLike:
                    dynamodb:LeadingKeys: ["events#*", consents, "upkeep#*", alarms]
              - Effect: Allow
                Action: sqs:SendMessage
                Resource: !GetAtt Queue.Arn
              - Effect: Allow
                Action: ssm:GetParameter
                Resource: !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/erpsync/${AWS::StackName}/*
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt WebhookLogs.Arn

  Worker:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: {Binary: worker}
    Properties:
      Description: Reads sources and delivers to targets, one slice at a time.
      CodeUri: functions
      Role: !GetAtt WorkerRole.Arn
      LoggingConfig: {LogGroup: !Ref WorkerLogs}
      MemorySize: !Ref WorkerMemory
      Timeout: 360
      # A long run is a chain of messages, which Lambda would cut at 16. The engine stops one that makes no progress.
      RecursiveLoop: Allow
      Environment:
        Variables:
          ERPSYNC_PUBLIC_URL: !GetAtt WebhookUrl.FunctionUrl
      VpcConfig: !If
        - HasSubnets
        - SubnetIds: !Split [",", !Ref SubnetIds]
          SecurityGroupIds: !Split [",", !Ref SecurityGroupIds]
        - !Ref AWS::NoValue
      Events:
        Jobs:
          Type: SQS
          Properties:
            Queue: !GetAtt Queue.Arn
            BatchSize: 1
            FunctionResponseTypes: [ReportBatchItemFailures]
            # MiniStack reads no messages if this comes from a parameter, so the default is written out.
            ScalingConfig: {MaximumConcurrency: !If [HasDefaultConcurrency, 5, !Ref WorkerConcurrency]}

  WorkerLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /erpsync/${AWS::StackName}/worker
      RetentionInDays: !Ref LogRetentionDays

  WorkerRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: lambda.amazonaws.com}
            Action: sts:AssumeRole
      Policies:
        - PolicyName: worker
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:BatchGetItem, dynamodb:Query, dynamodb:PutItem, dynamodb:DeleteItem]
                Resource: !GetAtt Table.Arn
              - Effect: Allow
                Action: [s3:GetObject, s3:PutObject, s3:DeleteObject]
                Resource: !Sub ${Bucket.Arn}/*
              - Effect: Allow
                Action: s3:ListBucket
                Resource: !GetAtt Bucket.Arn
              - Effect: Allow
                Action: [sqs:SendMessage, sqs:ReceiveMessage, sqs:DeleteMessage, sqs:GetQueueAttributes]
                Resource: !GetAtt Queue.Arn
              - Effect: Allow
                Action: sqs:SendMessage
                Resource: !GetAtt DeadLetters.Arn
              - Effect: Allow
                Action: events:PutEvents
                Resource: !GetAtt Bus.Arn
              - Effect: Allow
                Action: ssm:GetParameter
                Resource: !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/erpsync/${AWS::StackName}/*
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt WorkerLogs.Arn
              - !If
                - HasDrainedQueues
                # IAM authorises DeleteMessageBatch as DeleteMessage.
                - Effect: Allow
                  Action: [sqs:ReceiveMessage, sqs:DeleteMessage]
                  Resource: !Split [",", !Ref DrainedQueueArns]
                - !Ref AWS::NoValue
              - !If
                - HasSubnets
                - Effect: Allow
                  Action:
                    - ec2:CreateNetworkInterface
                    - ec2:DescribeNetworkInterfaces
                    - ec2:DescribeSubnets
                    - ec2:DeleteNetworkInterface
                    - ec2:AssignPrivateIpAddresses
                    - ec2:UnassignPrivateIpAddresses
                  Resource: "*"
                - !Ref AWS::NoValue

  Api:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: {Binary: api}
    Properties:
      Description: The API, which needs a token.
      CodeUri: functions
      Role: !GetAtt ApiRole.Arn
      LoggingConfig: {LogGroup: !Ref ApiLogs}
      MemorySize: 512
      Timeout: 120
      Environment:
        Variables:
          ERPSYNC_PUBLIC_URL: !GetAtt WebhookUrl.FunctionUrl
      FunctionUrlConfig:
        # Keep this literal: SAM adds the URL's two permissions only then.
        AuthType: NONE
      VpcConfig: !If
        - HasSubnets
        - SubnetIds: !Split [",", !Ref SubnetIds]
          SecurityGroupIds: !Split [",", !Ref SecurityGroupIds]
        - !Ref AWS::NoValue

  ApiLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /erpsync/${AWS::StackName}/api
      RetentionInDays: !Ref LogRetentionDays

  ApiRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: lambda.amazonaws.com}
            Action: sts:AssumeRole
      Policies:
        - PolicyName: api
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:BatchGetItem, dynamodb:Query, dynamodb:PutItem, dynamodb:DeleteItem]
                Resource: !GetAtt Table.Arn
              - Effect: Allow
                Action: s3:GetObject
                Resource: !Sub ${Bucket.Arn}/*
              # Pushed records that are too large for the table.
              - Effect: Allow
                Action: s3:PutObject
                Resource: !Sub ${Bucket.Arn}/rows/*/handed/*
              # Without this, S3 answers 403 for a missing file.
              - Effect: Allow
                Action: s3:ListBucket
                Resource: !GetAtt Bucket.Arn
              - Effect: Allow
                Action: sqs:SendMessage
                Resource: !GetAtt Queue.Arn
              - Effect: Allow
                Action: [ssm:GetParameter, ssm:PutParameter]
                Resource: !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/erpsync/${AWS::StackName}/*
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt ApiLogs.Arn
              - !If
                - HasDrainedQueues
                # For `erpsync check --connect`.
                - Effect: Allow
                  Action: sqs:GetQueueAttributes
                  Resource: !Split [",", !Ref DrainedQueueArns]
                - !Ref AWS::NoValue
              - !If
                - HasSubnets
                - Effect: Allow
                  Action:
                    - ec2:CreateNetworkInterface
                    - ec2:DescribeNetworkInterfaces
                    - ec2:DescribeSubnets
                    - ec2:DeleteNetworkInterface
                    - ec2:AssignPrivateIpAddresses
                    - ec2:UnassignPrivateIpAddresses
                  Resource: "*"
                - !Ref AWS::NoValue

  AlarmTopic:
    Type: AWS::SNS::Topic
    Condition: HasAlarmEmail
    Properties:
      Subscription:
        - {Protocol: email, Endpoint: !Ref AlarmEmail}

  DeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: erpsync has messages in its dead-letter queue. See the worker's log.
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions: [{Name: QueueName, Value: !GetAtt DeadLetters.QueueName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmEmail, [!Ref AlarmTopic], !Ref AWS::NoValue]

  FailedRunsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: An erpsync run has failed. See `erpsync status`.
      Namespace: erpsync
      MetricName: RunsFailed
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: ignore
      AlarmActions: !If [HasAlarmEmail, [!Ref AlarmTopic], !Ref AWS::NoValue]

  AttentionAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: An erpsync run has held deletes or left records behind. See `erpsync status`.
      Namespace: erpsync
      MetricName: RunsNeedingAttention
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: ignore
      AlarmActions: !If [HasAlarmEmail, [!Ref AlarmTopic], !Ref AWS::NoValue]

  # Lambda's own metrics are free, and one of ours would be the dearest part of an idle stack.
  SilentSchedulerAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: No erpsync tick has come for ten minutes. See the scheduler's rule.
      Namespace: AWS/Lambda
      MetricName: Invocations
      Dimensions: [{Name: FunctionName, Value: !Ref Scheduler}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 2
      ComparisonOperator: LessThanThreshold
      Threshold: 1
      TreatMissingData: breaching
      AlarmActions: !If [HasAlarmEmail, [!Ref AlarmTopic], !Ref AWS::NoValue]

  FailingSchedulerAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Ticks of erpsync have been failing for ten minutes. See the scheduler's log.
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions: [{Name: FunctionName, Value: !Ref Scheduler}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 2
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 3
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmEmail, [!Ref AlarmTopic], !Ref AWS::NoValue]

  # A 503 is an answer, so Lambda's `Errors` does not count it.
  FailingWebhookAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: erpsync could not take a webhook. See the webhook function's log.
      Namespace: AWS/Lambda
      MetricName: Url5xxCount
      Dimensions: [{Name: FunctionName, Value: !Ref Webhook}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmEmail, [!Ref AlarmTopic], !Ref AWS::NoValue]

Outputs:
  WebhookUrl:
    Description: Add hooks/CONNECTION to this, and give it to the sender.
    Value: !GetAtt WebhookUrl.FunctionUrl
  ConsoleUrl:
    Description: What erpsync --url takes.
    Value: !GetAtt ApiUrl.FunctionUrl
  SchedulerFunction:
    Description: Invoke it for the first token or a one-off run.
    Value: !Ref Scheduler
  EventBus:
    Description: Carries the outcomes.
    Value: !Ref Bus
  WorkerRoleArn:
    Description: For the policy of a drained queue's KMS key, or of a queue in another account.
    Value: !GetAtt WorkerRole.Arn
  DeadLetterQueue:
    Description: Holds messages that were unreadable or kept failing.
    Value: !Ref DeadLetters
