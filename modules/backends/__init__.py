"""The only importers of llama_cpp and torch. They run in the worker alone."""
