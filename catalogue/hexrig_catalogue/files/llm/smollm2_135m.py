"""SmolLM2-135M as ExecuTorch's static model, with prefill and decode: it reads 280 tokens, and then chooses 16."""

from hexrig_pipeline.language_models import llama

memory_gb = 8
# A tenth of the float module's perplexity.
expect = {"metrics": {"perplexity": {"max_drop": {"16a8w": 1.5}}}}

globals().update(llama("HuggingFaceTB/SmolLM2-135M", context=288))
