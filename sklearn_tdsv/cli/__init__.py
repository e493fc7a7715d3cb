"""The `tdsv` command and its report. Heavy imports wait until a command runs."""
