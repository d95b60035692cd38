"""What people and their scripts see of a run."""
