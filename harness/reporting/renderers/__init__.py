"""Renders a document of blocks in each output format."""
