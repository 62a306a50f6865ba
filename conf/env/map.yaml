# @package _global_
defaults:
  - override /actor: planner
  - override /algorithm: q_learning
  - override /rollout: per_goal

env:
  name: map
  _target_: gr_runner.envs.map.Map
  task: null
  map: null  # A Moving AI .map, a text layout, an image or a ROS .yaml. Null is an open plane, for stored tracks.
  scenarios: null  # A Moving AI .scen file of starts and goals
  starts: null  # A list of cells, or random. Null is the layout's S, or random where there is none.
  random_goals: null
  origin: [0, 0]  # The position of the top left cell's centre. A ROS map sets this and the next.
  resolution: 1  # The side of a cell
  map_cells: null  # These two are filled in from the files.
  scenario_rows: null

train:  # For actor=agent, and for a recognizer's agents. They suit small maps.
  her: {strategy: "${algorithm.default_her}", end_at_goal: true}
  normalize: {observations: true, tie_goals: true}
  reward: sparse
  episode_steps: 100
  random_starts: 0.9
