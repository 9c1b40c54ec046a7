"""What only the notebooks need: executing them in a run, and a study's insides. Nothing here is public."""
