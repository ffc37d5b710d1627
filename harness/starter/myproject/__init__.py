"""The code that the files in conf/ refer to. An edit here reruns the jobs that use it."""
