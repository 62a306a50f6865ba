"""Composes the command line and YAML files into a config, and checks that config against a schema."""
