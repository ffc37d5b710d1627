"""Parsers and encoders that turn raw columns into an estimator's input."""
