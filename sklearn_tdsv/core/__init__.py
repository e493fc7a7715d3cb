"""Signal and model arithmetic as plain functions on arrays."""
