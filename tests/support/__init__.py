"""`erpsync serve` with a small ERP and shop, for the tests of the console and of the contracts."""
