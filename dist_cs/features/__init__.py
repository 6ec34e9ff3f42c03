"""A model's inputs: their declarations, the kept history that computes them, and their encoding."""
