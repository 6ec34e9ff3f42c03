"""The learners as their papers describe them."""
