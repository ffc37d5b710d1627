"""Infers the type, the parse options and the role of each column."""
