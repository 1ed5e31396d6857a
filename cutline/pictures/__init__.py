"""The one decoder, fingerprints and augmentation."""
