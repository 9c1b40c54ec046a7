"""The captioner `vlm`: any image-text-to-text model of Transformers, as it is or tuned with LoRA."""
