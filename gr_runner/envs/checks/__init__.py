"""The checks that an environment must pass."""
