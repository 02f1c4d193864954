"""The child process that holds a model, and the parent's handle on it."""
