"""General-purpose helpers, which do not depend on the experiment domain."""
