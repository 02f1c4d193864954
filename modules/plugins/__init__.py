"""Extensions: our interface for them, text-generation-webui's, and running their hooks."""
