"""What `env=pddl` needs beside its domain class: reading its files, and drawing its goals."""
