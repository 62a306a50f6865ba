"""Simulators from other libraries: importing, repairing and seeding them, and the subclasses that need such a library."""
