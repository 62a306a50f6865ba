# In place of the plugins' own defaults. Anything set under hydra.launcher wins.
JoblibLauncher:
  batch_size: "1"  # Jobs differ too much in length to be handed out in batches.
LocalLauncher:
  timeout_min: 1440
SlurmLauncher:
  timeout_min: 240
  max_num_timeout: 10  # Requeues after a timeout; each goes on from its checkpoint.
  cpus_per_task: 1
  mem_gb: 4
