"""One schema, reader and writer for each thing that stages pass on."""
