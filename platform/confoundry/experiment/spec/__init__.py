"""The experiment file, its keys and schema, and the plan of trials."""
