"""What is fitted to a user's images: PCA, ITQ and fine-tuning."""
