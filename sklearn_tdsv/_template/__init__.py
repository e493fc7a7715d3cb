"""The template family: learned frame spaces, the codebook, and alignment with the takes."""
