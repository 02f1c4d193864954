"""The Gradio front."""
