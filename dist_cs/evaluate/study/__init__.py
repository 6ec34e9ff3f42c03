"""The table study: every method and baseline on repeated splits, and what their mistakes cost."""
