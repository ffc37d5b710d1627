"""The sections of a report. `base` defines their protocol, and `registry` lists them in order."""
