# An RL policy: trained as `algorithm` and `train` say, or loaded from `model.path`.
name: agent
