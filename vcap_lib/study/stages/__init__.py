"""The stages of a study. Each names what it depends on, makes its files, and reads them back."""
