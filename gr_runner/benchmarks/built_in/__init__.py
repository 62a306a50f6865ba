"""The benchmarks that come with gr_runner. A module that defines `BENCHMARK` and `read` is one, under its own name."""
