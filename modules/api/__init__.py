"""The HTTP front for programs: OpenAI's API, Anthropic's, and text-generation-webui's additions."""
