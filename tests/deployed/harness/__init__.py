"""What the tests of the functions and of the template share."""
