"""`init`: look at some tables, and draft the job file that relates them."""
