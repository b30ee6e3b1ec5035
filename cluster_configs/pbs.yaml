# Run ldtsa on a login node or in a job of its own. Workers use the same Python, over a shared file system.
kind: pbs
adapt: { minimum: 8, maximum: 256 } # worker processes, one a core; or a fixed `workers: 64`
wait: 2 hours # in the queue
options: # for dask_jobqueue.PBSCluster; each describes one job
  cores: 8
  memory: 16GiB
  walltime: "04:00:00"
  local_directory: $TMPDIR
  log_directory: ldtsa-logs
  # queue: workq
  # account: my-project
  # resource_spec: nodes=1:ppn=8,mem=16gb # Torque; the default suits PBS Pro and OpenPBS
