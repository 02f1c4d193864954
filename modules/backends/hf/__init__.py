"""Model folders, through transformers and torch."""
