"""Kern's caption pretraining of image backbones."""
