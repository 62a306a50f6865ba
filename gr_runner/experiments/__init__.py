"""One run, and the work over many runs: sweeps, searches, reproduction and cleaning.

A composed config goes one way: `resolving.resolve` makes it plain values, `runs.plan.make_plan` builds and checks what
they name, `runs.job.Job` looks after the folder and the tracking, and `runs.run.Run` does the work.
"""
