"""The records that packages exchange, their stored formats, and errors."""
