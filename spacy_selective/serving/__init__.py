"""Score at scale: from a server's threads, in long resumable jobs, and on Ray."""
