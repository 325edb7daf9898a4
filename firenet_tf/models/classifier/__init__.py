"""The image classifier: an LSTM feature extractor on the backbone, and a VAE-GAN on its feature vectors."""
