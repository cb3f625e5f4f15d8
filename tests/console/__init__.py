"""Tests of `erpsync serve` from the outside. infra/test-console runs them."""
