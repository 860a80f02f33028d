"""One module for each job that the command line offers."""
