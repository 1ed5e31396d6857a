"""The one image decoder, and augmentation."""
