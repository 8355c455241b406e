"""One thin step a rule, of the same name: read, call the library, write."""
