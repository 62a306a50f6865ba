"""Writing a report as HTML, LaTeX, CSV and charts."""
