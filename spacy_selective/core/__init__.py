"""What all other folders share: errors, the signal table, labels, hashes and safe writes."""
