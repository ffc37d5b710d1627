# Processes on this machine, one for each usable core, limited by available memory.
workers: null
timeout: null
