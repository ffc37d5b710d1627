"""Jobs that blend the models of finished tabular jobs."""
