"""The API, the schema, the exports and the manual, each judged by a tool that shares no code with erpsync."""
