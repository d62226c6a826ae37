"""Makes a whole case file out of a language model's name. See docs/language-models.md."""

from hexrig_pipeline.language_models.llama_case import llama

__all__ = ["llama"]
