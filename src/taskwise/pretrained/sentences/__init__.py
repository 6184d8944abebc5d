"""Pretrained sentence models: what their files declare, their tokenizers and their networks."""
