name: graql
_target_: gr_runner.recognition.policies.graql.Graql
seed: ${train.seed}
agent: {algorithm: q_learning, rollout: per_goal}
measure: kl
threshold: 0.05
from_step: ${oc.select:noise.warmup_steps,0}
