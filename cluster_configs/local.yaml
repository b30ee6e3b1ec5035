# Worker processes on this machine. With no --cluster you get one a core, sharing the machine's memory.
kind: local
workers: 2
options:
  memory_limit: 2GiB # for each worker
