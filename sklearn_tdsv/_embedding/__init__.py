"""Neural front ends, and the speaker models of embeddings."""
