"""Tasks for people, and what their answers say of a pipeline."""
