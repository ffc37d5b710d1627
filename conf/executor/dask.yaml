# A Dask cluster: the scheduler at `address`, or else one started on this machine.
workers: null
timeout: null
address: null
