# Later entries win. An environment comes after the groups whose defaults it changes.
defaults:
  - _self_
  - actor: agent
  - algorithm: sac
  - rollout: goal_conditioned
  - noise: random_optimalism
  - curiosity: none
  - recognizer: none
  - env: point_maze_obstacles
  - optional recipe: ${env}/${algorithm}
  - optional recipe@_global_: ${rollout}/${env}/${algorithm}
  - experiment: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none
  - override hydra/help: gr_runner

seed: 0
output_root: outputs
device: cpu
threads: 1
dry_run: false
skip_finished: false
recipe: null  # Each recipe puts its name here.
pairs: {}  # Named lists of overrides, to sweep with pair=a,b or pair=all
pair: null

env:
  id: null
  kwargs: {}
  wrappers: []
  max_steps: null
  task: L1
  goals: null
  tasks: {}

train:
  timesteps: 20000
  n_envs: 1
  vec_env: in_process
  seed: ${seed}
  fast: true
  fast_ppo: true
  stop_at_success: null
  stop_at_reward: null
  eval:
    every: 2000
    episodes: 10
    patience: 1
    warmup_steps: 0
    max_steps: null
  her:
    strategy: null
    n_sampled_goal: 4
    end_at_goal: false
  normalize:
    observations: false
    rewards: false
    tie_goals: false
    clip_observations: 10.0
    clip_rewards: 10.0
  goals: null
  reward: simulator
  failure_reward: null
  action_repeat: 1
  episode_steps: null
  random_starts: 0.0
  random_actions: 0.0
  time_feature: false
  frame_stack: 1
  waves: []
  callbacks: []
  init_from: null
  zoo_recipe: null
  checkpoint_seconds: null

dynamics:
  hidden: [64, 64]
  learning_rate: 0.003
  batch_size: 128
  epochs: 8

guidance:
  alpha: null
  final_alpha: null
  inverse_model: null

model:
  path: null
  which: final
  exp_id: 0
  trust_pickle: false

rollout:
  per_goal: false
  env: null
  episodes: 10
  deterministic: false
  require_success: true
  max_attempts: 50
  guidance: 0.0

data:
  path: null
  train: null
  folds: null
  judgements: null  # People's answers to the run's questions.
  goals: null  # For tables of tracks.
  columns: {}  # These three are for tables of tracks, and for event logs.
  time_format: null
  decimal: null
  digests: {}  # Filled in from the files that are imported.

observe:
  fractions: [0.3, 0.5, 0.7, 0.9, 1.0]
  steps: []  # Also prefixes of these numbers of steps, as in [1, 5, 10].
  commit_at: 0.9  # The probability at which the metrics commit/* take a recognizer's answer.
  modes: [prefix, subset]
  channels: [states, actions]
  sensor_noise: 0.0
  outliers: 0.0
  missing: 0.0  # These three are for episodes that are seen as actions alone.
  spurious: 0.0
  swapped: 0.0
  step_numbers: true
  known_start: false  # Whether every view also keeps the episode's first step.
  rounding: down  # Of fraction x length, to a number of steps: down, nearest, up or above.
  own_modes: {}

assume:  # What the recognizer is told; null is the truth.
  noise: null
  sensor_noise: null
  outliers: null
  missing: null
  spurious: null
  swapped: null
  goals: null
  prior: uniform

video:
  episodes: 1

tracking:
  uri: ${oc.env:MLFLOW_TRACKING_URI,null}
  experiment: gr-runner
  run_name: null
  mirrors: []

hydra:
  run:
    dir: ${output_root}/runs/${now:%Y-%m-%d_%H-%M-%S}_${unique:}
  sweep:
    dir: ${output_root}/sweeps/${now:%Y-%m-%d_%H-%M-%S}_${unique:}
    subdir: ${hydra.job.num}
