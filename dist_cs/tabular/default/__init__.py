"""The members of the default CIHL, and their blend."""
