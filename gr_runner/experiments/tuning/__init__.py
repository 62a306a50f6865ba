"""`gr-runner tune`: a search with Optuna for the best values of an agent's or a recognizer's keys.

A trial is one combination of values, run in each of the `conditions` on a few seeds. `search` draws the trials from a
`space`, `trial_runner` runs each, and `objective` turns its runs into one value.
"""

import warnings

# In a notebook without ipywidgets, importing Optuna would warn about a progress bar that is never shown.
warnings.filterwarnings("ignore", "IProgress not found")
