"""Tables and figures over finished runs. `writing.write_report` loads the runs, analyses them and renders the files."""
