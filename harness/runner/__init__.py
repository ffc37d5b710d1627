"""Runs planned jobs: the scheduler, the run cache, and the post-sweep steps."""
