"""A run in the browser while it is taken. The store is all that the two share."""
