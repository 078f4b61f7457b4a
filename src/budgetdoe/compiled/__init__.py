"""A problem as scaled arrays; the one certifier; explanations of failure."""
