"""The Gaussian mixture family: the UBM, MAP speaker models and Larcher's SCHMM."""
