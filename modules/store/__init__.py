"""What users keep: chats, notebook text, preferences and presets."""
