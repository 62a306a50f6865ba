"""Goal recognizers: the protocol, the code that prepares and asks one, and the built-in methods by family."""
