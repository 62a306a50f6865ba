# What the terms of a report and of a scoreboard mean. A page explains each term in the first section that uses it, and
# then also the terms that the explanation uses. Write each for a reader who has never heard of goal recognition.

# A key lists the spellings of one term. A plural in -s is found without being listed.
words:
  recognizer: A method that sees what an actor did, and gives each goal a score. Its answer is the best-scored goal.
  actor: Whoever is being watched, such as a person, a program that plans its route, or a trained agent.
  agent: A program that learnt by trial and error how to reach a goal.
  planner: An actor that computes a shortest route to its goal, and follows it.
  episode: One attempt of an actor to reach a goal. A step is one moment of it, with the action taken then.
  environment, env: The world in which the actor moves, such as a maze.
  candidate: One of the goals that a recognizer chooses among.
  view: The steps of an episode that a recognizer is shown.
  partial: A partial view shows less than the whole episode. Whole episodes are nearly always easy to recognize.
  prefix: A view of an episode's first steps. "prefix 30%" shows the first 30% of them.
  subset: A view of steps that are picked at random and kept in order. "subset 30%" shows 30% of them.
  window: A view of consecutive steps from a random start. "window 30%" shows 30% of the episode.
  given 100%: A view of all the steps that a problem file lists, which may be few of those that the actor took.
  fraction: The share of an episode's steps that a view shows.
  query, queries: One view, put to a recognizer as the question "which goal is this?".
  accuracy: >-
    The share of queries that are answered with the true goal, from 0 (none) to 1 (all). If the true goal ties with
    others for the best score, the query counts in part: a half for a tie of two, a third for three.
  interval, bracket: >-
    The range in brackets after a number, as in 0.80 [0.75, 0.85]. Ranges made this way hold the true value about 95
    times in 100, so a wide one means that little is known.
  lead: By how much one beats another. If the whole interval of a lead is above 0, the lead is unlikely to be luck.
  statistically significant: Unlikely to be luck, since the interval of the difference does not include 0.
  seed: The number that starts the random choices. With another seed, the same experiment is repeated with other such choices.
  paired: Compared seed by seed, or case by case, so that luck which both sides share cancels out.
  chance: The accuracy of guessing a goal at random. A result that "may be chance" may be luck alone.
  baseline: A simple rule to measure methods against, such as chance, majority or nearest goal.
  belief: >-
    How probable a recognizer finds each goal. Pictures call it the posterior, or the softmax of scores where plain
    scores were rescaled to add up to 1.
  doubt: How likely a recognizer finds it that the true goal is none of the candidates.
  oracle, ceiling: >-
    The oracle is told the true actor and noise, and computes each goal's exact probability. No method can be expected
    to do better over all views, so it is a ceiling and is not ranked. Like the methods, it is not told a view's
    fraction, so a method can pass it at one fraction by doing worse at others.
  noise: Random disturbances of the actor's actions, which make its episodes differ.
  failed queries: The queries that got no usable answer. Each counts as badly as any answer could.
  judged queries: The queries that people answered too.
  answered by: >-
    A method, or people who were shown the same views. People's accuracy is the mean of their own accuracies, not that
    of a vote. With several people, its interval allows for other people and other episodes.
  people's mean: >-
    The answers of several people, averaged beforehand. Its accuracy is that of its likeliest goal, which tends to beat
    a single person's. Its interval does not allow for other people.
  subject: A person whose episodes were recorded.

# Words that only one of the two pages uses as terms.
report:
  run, job: One trial of one setting with one seed. A sweep is a batch of runs, which it calls jobs.
  setting: One combination of the conditions under which the comparison was made, such as one environment.
  group: The runs that differ only in their seeds.
  key: The name of one choice in the experiment's configuration. "key=value" says what was chosen.
  pooled: Averaged over the values of a key, with the same weight for each.
  leader: The one that loses the fewest comparisons with its rivals, which are the others that were compared.
  same settings: The leader's mean over only those settings that the row's rival has too.
  difference, minus: '"A minus B" is above 0 where A has the higher value. If its interval includes 0, it may be luck.'
  "n": The number of runs behind a row, or of pairs of runs where two are compared. A cell with its own n has fewer.
  commit: A recognizer commits when its probability for some goal first reaches a threshold, which is 0.9 by default.
  interquartile mean: The mean of the middle half of the runs, which a few extreme runs cannot move.
  eval/success_rate, eval_guided/success_rate: How often an agent reaches the goal in tests during its training.
  eval/mean_return: The total reward that an agent earns in an episode of its tests while it learns. More is better.
  curiosity/cells_visited: How many different places an agent has reached so far while it learns.
  training steps: How many actions an agent has tried while it learns.
scoreboard:
  benchmark: A fixed set of data and rules, on which methods are scored so that they can be compared.
  part: A share of the benchmark with its own score. Methods may be developed on tuning parts, and not on test parts.
  condition: One setting of a part.
  job: The run of one recognizer on one condition.
  level: One value of what the benchmark varies to make queries easier or harder.
  unit: One of the independent cases that an interval is computed from. More units give a narrower interval.
  published: A figure that is copied from a paper. That method was not run here.

# By a part of the metric's name. The longest part that fits is used.
metrics:
  accuracy: The share of queries that are answered with the true goal. A tie of k goals earns 1/k.
  accuracy/partial: The accuracy over the views that show less than the whole episode.
  accuracy/all: The accuracy over views of every fraction, whole episodes included.
  accuracy_low: The lower end of the accuracy's interval.
  accuracy_high: The upper end of the accuracy's interval.
  share_of_ceiling: >-
    How far a method gets on the way from chance (0) to the oracle (1). It is (accuracy - chance) / (oracle - chance),
    on the episodes and views that both have.
  chance: The accuracy of guessing a goal at random.
  majority: The accuracy of a baseline that always answers with the commonest goal.
  nearest_goal: The accuracy of a baseline that answers with the goal nearest to where the actor was last seen.
  top_3: The share of queries whose true goal is among the three best-scored. More is better.
  hit_rate: The share of queries whose true goal has the best score, alone or tied. Planning papers call this accuracy.
  spread: The mean number of goals that share the best score. Less is better, since naming every goal always hits.
  tie_rate: The share of queries in which several goals share the best score. Less is better.
  near_hit_rate: The share of queries whose true goal has at least half the best probability.
  near_spread: The mean number of goals with at least half the best probability. Less is better.
  rank: The mean place of the true goal when the goals are sorted by score. 1 is best.
  macro_f1: >-
    A score from 0 to 1 in which every goal weighs the same. It is high if each goal is named when it is true, and only
    then.
  log_loss: A penalty for giving the true goal a low probability p, namely -ln p. 0 is best.
  calibration_error: >-
    The gap between how sure a recognizer says it is and how often it is right. 0 is best. It is computed from all of a
    row's queries together, in ten bins of sureness, and reads high if there are few queries.
  ranked_first: The share of an episode's steps at which the true goal has the best score. More is better.
  convergence: The share of an episode, at its end, during which the true goal alone stays the answer. More is better.
  switch_delay: The steps from an actor's change of goal until the new goal alone is the answer. Less is better.
  switch_missed: The share of an actor's changes of goal that the recognizer never notices. Less is better.
  rate: The share of episodes in which the recognizer commits.
  commit/accuracy: How often the goal that the recognizer commits to is the true one.
  share_seen: How much of the episode the recognizer has seen when it commits. Less is earlier.
  steps_seen: The mean number of steps in a view.
  single_step: The share of views that have only one step.
  open_set_auroc: >-
    How well a recognizer notices that the true goal is no candidate. It is the probability that such a query gets more
    doubt than another, so 0.5 is guessing and 1 is perfect.
  open_set_episodes: The number of episodes whose goal is no candidate.
  queries: The number of queries that were asked.
  failures: The number of queries that got no usable answer. Each counts as badly as any answer could.
  subjects: The number of people whose episodes were recorded.
  tasks: The number of planning tasks, each a puzzle with its own objects and start.
  people: The number of people who answered queries.
  judged_queries: The number of queries that people answered too.
  judged_accuracy: The accuracy over only the queries that people answered.
  judged_accuracy_low: The lower end of the interval of the accuracy on judged queries.
  judged_accuracy_high: The upper end of the interval of the accuracy on judged queries.
  human_accuracy: The accuracy of the people who answered queries.
  human_accuracy_low: The lower end of the interval of the people's accuracy.
  human_accuracy_high: The upper end of the interval of the people's accuracy.
  human_correlation: How closely a method's probabilities follow those of people, from -1 to 1 (Pearson's r).
  human_agreement: >-
    Pearson's r between each person and the mean of the others. A method whose correlation with people reaches it is
    as close to people as one of them is.
  seconds: The time that the recognizer took to learn and to answer. The training of its agents is left out.
  seconds/learn_domain: The time that the recognizer took to learn about the environment, before it knew the goals.
  seconds/adapt: The time that the recognizer took to prepare for the candidates.
  seconds/query: The time that the recognizer took to answer all its queries.
  seconds/steps: The time that the recognizer took to answer anew after every step.
  seconds/agents: The time that it took to train the recognizer's agents.

  success_rate: The share of the actor's attempts that reach the goal, from 0 (none) to 1 (all).
  first_attempt_success_rate: The share of episodes in which the actor reached the goal at its first attempt.
  rejected_attempts: The number of attempts that missed the goal, and were replaced by another.
  episodes: The number of episodes that were kept.
  distinct_episodes: The number of episodes that differ from each other.
  mean_return: The total reward that the environment gives the actor in an episode, on average. More is better.
  mean_attempt_return: The mean return, also counting the attempts that missed the goal and were replaced.
  std_return: How much the total reward varies between episodes, as a standard deviation.
  mean_length: The mean number of steps in an episode.
  suboptimality: An episode's length over that of the same actor without noise. 1 means that the noise cost nothing.
  length_over_optimum: The length of the actor's path over that of the shortest path. 1 is best.
  path_distance: The mean distance between two paths to one goal. More means that the episodes are more varied.
  timesteps: How many actions the agents tried while they learnt.
  steps_to_90: The training steps until the agent reaches its goal in 90% of its tests. Less is faster.
  steps_to_90_guided: The training steps until the agent, with guidance, reaches its goal in 90% of its tests.
  cells_visited: How many different places the agent reached while it learnt. More means wider exploration.
  intrinsic_reward: The bonus that the agent gave itself for finding something new, at the end of its training.
  worst_case_distinctiveness: >-
    How far an actor on a shortest path can go before the path gives its goal away. More makes recognition harder.
  last_deceptive_point: >-
    The share of an episode that passes before the path points to the true goal for good. More is more misleading.

# By the key of the configuration, where it tells runs apart.
keys:
  env.task: Which of the environment's sets of goals the actor heads for.
  env.map: The layout of the walls.
  algorithm.name: The method by which the agents learn.
  curiosity.name: The bonus that an agent gets for exploring while it learns.
  data.path: The stored episodes that were scored.
  observe.outliers: The probability that an observed step is replaced by a false reading.
  observe.sensor_noise: The size of the random error in the observed positions.
  train.timesteps: How many actions an agent may try while it learns.
  pair: The name that the experiment gives to one combination of choices.
  software: The release of gr_runner and of its libraries that made the runs.
other_key: The key {key} of the experiment's configuration, whose value differs between the runs.
renamed_view: The view {view}.
other_metric: What the runs recorded as {metric}.

# The built-in recognizers, by their names.
recognizers:
  nearest_goal: Answers with the goal that is nearest to where the actor was last seen.
  cost_difference: Favours the goal for which the actor has wasted the least, measured by shortest paths or plans.
  mirroring: Compares the shortest path to each goal with the observed path and its shortest continuation.
  inverse_planning: Asks how probable the observed moves are for an imperfect actor that heads for each goal.
  ranker: A neural network that learns from example episodes to score each candidate.
  neighbours: Looks for the most similar example episodes, and answers with their goals.
  lstm: A neural network that reads the steps in order, trained on example episodes.
  action_counts: Learns from example episodes how often each action occurs for each goal.
  sequence: Learns from example episodes in which order actions occur for each goal.
  sampled_plans: Draws many plans for each goal, and asks how well they explain the observed actions.
  landmarks: Counts how many of the facts that every plan for a goal needs have been achieved.
  operator_counting: Estimates how much costlier a plan for each goal becomes if it must include the observed actions.
  fact_probabilities: Compares the observed facts with those that plans for each goal are likely to make true.
  bayes: Trains agents for the goals, and asks how probable the observed behaviour is for each.
  draco: Measures how far the observed actions are from those of an agent that is trained for each goal.
  aura: Like draco, with one agent that is trained for a region and then adapted to other goals.
  graql: Learns a table of how good each action is for each goal, and rates the observed actions by it.
  graml: A neural network that compares the view with example episodes for each goal.
  oracle: Is told how the actor really behaves, and shows the best that can be expected.
  command: An outside program.
  answers: Answers that were read from a file.

# What a recognizer may be given.
given:
  states: where the actor was, or what held, at the observed steps
  actions: what the actor did at those steps
  times: when those steps took place
  labelled episodes: other episodes with their true goals, to learn from
  simulator: the means to play episodes of its own
  true actor: the probabilities with which the actor chose its actions
