"""Reading the inputs that `suggest` chooses among, and applying a rule of `taskwise.search` to them."""
