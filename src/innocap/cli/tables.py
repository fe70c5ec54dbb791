"""Until its callers print the results themselves."""

print_analysis = print
