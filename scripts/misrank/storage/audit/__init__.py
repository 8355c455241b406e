"""`misrank audit`: where a table came from, and whether all of that is still as it was."""
