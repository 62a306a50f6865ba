"""Checks of a training's settings, which run before any work and also under `dry_run=true`."""
