# Run ldtsa on a login node or in a job of its own. Workers use the same Python, over a shared file system.
kind: slurm
adapt: { minimum: 8, maximum: 256 } # worker processes, one a core; or a fixed `workers: 64`
wait: 2 hours # in the queue
options: # for dask_jobqueue.SLURMCluster; each describes one job
  cores: 8
  memory: 16GiB
  walltime: "04:00:00"
  log_directory: ldtsa-logs
  # queue: compute
  # account: my-project
  # interface: ib0
  # job_extra_directives: [--qos=long]
