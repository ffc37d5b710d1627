"""The objects that the API functions return."""
