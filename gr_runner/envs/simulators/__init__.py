"""Simulators from other libraries: importing, repairing, seeding and subclassing them."""
