"""From typed overrides and YAML files to one Hydra config."""
