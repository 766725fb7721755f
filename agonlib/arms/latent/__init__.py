"""The `latent` arm."""
