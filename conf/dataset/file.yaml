# A table in a file; --data FILE --target COLUMN is a shorthand for this.
path: null
target: null
