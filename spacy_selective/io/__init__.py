"""Read and write users' files. All reading goes through `rows.Reader`."""
