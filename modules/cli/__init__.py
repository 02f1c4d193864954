"""The command-line front, and the one place where the app is wired together."""
