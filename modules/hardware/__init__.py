"""What this machine has, and what a load should therefore use."""
