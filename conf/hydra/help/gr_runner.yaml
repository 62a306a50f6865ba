defaults:
  - default

app_name: gr-runner
template: |
  gr-runner trains or loads an agent, records noisy episodes toward goals, and logs them to MLflow.

    gr-runner [key=value ...]                one run
    gr-runner -m key=a,b [...]               a sweep
    gr-runner data.path=RUN recognizer=NAME  a run on stored episodes
    gr-runner list                           the options, and the cached models
    gr-runner ui                             the MLflow UI
    gr-runner reproduce RUN_OR_SWEEP         run it again and compare the data and scores
    gr-runner report PATH... --out DIR       tables and figures over runs or sweeps
    gr-runner show RUN --episode N           a picture of that episode, and the belief
    gr-runner export RUN --format F --out D  the dataset as csv, npz or minari
    gr-runner score RUN recognizer=NAME      score a recognizer, into RUN/scores
    gr-runner tune 'key=interval(0,1)' ...   search an agent's or a recognizer's keys
    gr-runner upload RUN_OR_SWEEP            send a folder to MLflow, or complete it there
    gr-runner clean [--yes]                  list what is safe to delete, or delete it

  Groups: env, actor, algorithm, rollout, noise, curiosity, recognizer, experiment.
  Examples:
    gr-runner env=minigrid_lava env.task=L5 recognizer=bayes
    gr-runner -m algorithm=sac,td3 seed=0,1,2 hydra/launcher=joblib

  `gr-runner --cfg job` prints every key with its value, and `--hydra-help` lists Hydra's flags.
