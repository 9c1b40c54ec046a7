"""The kinds of captioner. Each is one file with a subclass of `Captioner`."""
