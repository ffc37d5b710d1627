"""Readers that turn a file or another source into a `RawTable`."""
