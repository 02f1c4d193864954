"""Another OpenAI-compatible server as an engine. It has no native code, so it needs no worker."""
