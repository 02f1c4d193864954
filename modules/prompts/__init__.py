"""From messages to tokens: templates, roles, control tokens and the window."""
