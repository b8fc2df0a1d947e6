"""Any number of independent tags for a text or a pair. Each is `yes`, `no` or `abstain`."""
