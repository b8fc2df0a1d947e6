"""From a list of texts to candidate pairs and clusters."""
